from evals.conftest import folder, forked, tape  # noqa: F401
