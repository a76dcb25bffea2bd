"""Where taskspan's time goes in one workload of `overhead.py`.

    python benchmarks/profile_call.py [small|large|stream|loop|support] [rounds]

The stack is sampled by CPU time. A sample counts if it is in tracing code: ours, OpenTelemetry's or the SDK's. It goes
to the innermost function of ours that is at work, or to the SDK's tracing where that runs by itself.
"""

import gc
import signal
import sys
from collections import Counter
from pathlib import Path

import overhead_worker

SHOWN = 30
# The recordings last for 39 rounds after the warm-up.
ROUNDS = {"small": 100, "large": 100, "stream": 100, "loop": 20, "support": 39}
parts, outside = Counter(), Counter()


def sample(_, frame):
    by_opentelemetry = False
    while frame:
        path = frame.f_code.co_filename
        if "/taskspan/" in path:
            suffix = " (in OpenTelemetry)" if by_opentelemetry else ""
            parts[f"{Path(path).stem}.{frame.f_code.co_qualname}{suffix}"] += 1
            return
        if "/anthropic/" in path and "_tracing" in path:
            parts[f"the SDK's tracing: {frame.f_code.co_qualname}"] += 1
            return
        if "/anthropic/" in path or "/benchmarks/" in path:
            (parts if by_opentelemetry else outside)[f"OpenTelemetry, called by {frame.f_code.co_name}"] += 1
            return
        by_opentelemetry = by_opentelemetry or "/opentelemetry/" in path
        frame = frame.f_back


def main(name="small", rounds=None):
    keep, content = overhead_worker.Keep(), name in ("loop", "support")
    options, parent = overhead_worker.set_up("taskspan", content, keep)
    encode = overhead_worker.encoder_for("taskspan") if content else None
    prepare = overhead_worker.workloads(options)[name]
    overhead_worker.run_round(prepare()[1], parent, keep, encode)
    gc.freeze()
    signal.signal(signal.SIGPROF, sample)
    for _ in range(int(rounds or ROUNDS[name])):
        _, run = prepare()
        keep.spans.clear()
        signal.setitimer(signal.ITIMER_PROF, 0.0005, 0.0005)
        overhead_worker.run_round(run, parent, keep, encode)
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"Tracing is {parts.total() / outside.total():.0%} on top of the SDK's own work, in {parts.total()} samples.")
    for part, count in parts.most_common(SHOWN):
        print(f"{count / parts.total():6.1%}  {part}")


if __name__ == "__main__":
    main(*sys.argv[1:])
