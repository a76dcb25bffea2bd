from taskspan._files.limits import DAY_SECONDS as DAY_SECONDS
from taskspan._files.limits import folder_argument as folder_argument
from taskspan._files.limits import positive_argument
from taskspan._files.limits import positive_variable as positive_variable
from taskspan._files.limits import retention as retention


def spool_caps(max_bytes: float | None = None, max_days: float | None = None) -> tuple[float, float]:
    return (
        positive_argument("max_bytes", max_bytes) or positive_variable("TASKSPAN_SPOOL_MAX_BYTES") or 256 * 2**20,
        positive_argument("max_days", max_days) or positive_variable("TASKSPAN_SPOOL_MAX_DAYS") or 7,
    )
