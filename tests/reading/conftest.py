import json
from types import SimpleNamespace

import pytest
from support.telemetry import Telemetry

import taskspan
from taskspan._cli.app import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    (tmp_path / "traces").mkdir()
    return tmp_path / "traces"


@pytest.fixture
def trace(folder):
    """Runs a function under tracing, and writes its trace files."""

    def trace(work, *args, content="masked", **settings):
        otel = Telemetry().instrument(content=content, **settings)
        result = work(*args)
        taskspan.JSONLExporter(folder).export(otel.spans())
        taskspan.uninstrument()
        return result

    return trace


@pytest.fixture
def cli(capsys):
    """The command line within this process, which is much quicker than starting one."""

    def run(*args, status=0):
        try:
            main([str(arg) for arg in args])
            code = 0
        except SystemExit as exit:
            code = exit.code or 0
        out, err = capsys.readouterr()
        assert code == status, out + err
        assert "(unexpected " not in err, err
        return SimpleNamespace(out=out, err=err, text=" ".join(out.split()))

    def fails(*args):
        (line,) = [line for line in run(*args, status=1).err.splitlines() if not line.startswith(("warning", "note"))]
        return line

    run.json = lambda *args: json.loads(run(*args, "--json").out)
    run.fails = fails
    return run
