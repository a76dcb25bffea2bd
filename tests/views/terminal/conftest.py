from reading.conftest import cli, folder, trace  # noqa: F401
