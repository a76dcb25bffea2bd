"""From a failure in a service to a passing eval, with the commands and the output of `docs/guides/testing.md`."""

import re
import shutil
import subprocess

import pytest
from support import ROOT, example, processes

pytestmark = pytest.mark.any_version

EXAMPLE = ROOT / "examples/shop"
PLANTED = ["Ana", "Ruiz", "ana.ruiz", "example.com", "612 34 56 78"]


def shell(command, status=0):
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def documented():
    """Each command of the page, with the lines that it must print."""
    blocks = re.findall(r"(?ms)^```shell-session\n(.*?)^```", (ROOT / "docs/guides/testing.md").read_text())
    return iter(each.splitlines() for each in re.split(r"(?m)^\$ ", "".join(blocks))[1:])


def follow(commands, status=0):
    command, *lines = next(commands)
    printed = shell(command, status)
    for line in lines:
        assert re.search(".*".join(map(re.escape, line.split("…"))), printed), f"{line!r} is not in:\n{printed}"
    return printed


def test_the_whole_way(user_shell, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:asyncio")
    for name in ("shop.py", "scripted_model.py"):
        shutil.copy(EXAMPLE / name, name)
    monkeypatch.setenv("TASKSPAN_CONTENT", "off")
    commands = documented()

    follow(commands)
    real_calls = (user_shell / "shop.log").read_text()
    assert "refund A-1042" in real_calls
    assert "ticket-4711" in shell("taskspan list --worst 1")
    # A service's traces are in its back end.
    shutil.rmtree("traces")
    follow(commands)
    assert "this case has no assertion yet" in shell("python -m pytest cases --trials-times 1", status=1)

    (user_shell / "cases/test_offline.py").write_text(example("guides/testing.md", "# cases/test_offline.py"))
    follow(commands)

    # The example's finished test, on the tape that was just written.
    shutil.copy(EXAMPLE / "test_refund.py", "cases")
    follow(commands, status=1)
    assert "1 passed" in follow(commands)

    assert next(commands, None) is None
    assert (user_shell / "shop.log").read_text() == real_calls
    clear = "".join(path.read_text() for path in (user_shell / "tapes").glob("*.jsonl"))
    written = "".join(path.read_text() for path in [*(user_shell / "cases").glob("*.*"), user_shell / "old.json"])
    assert [(value in clear, value in written) for value in PLANTED] == [(True, False)] * len(PLANTED)


def test_the_example_passes_on_its_committed_tape(monkeypatch):
    shutil.copytree(EXAMPLE, "shop")
    monkeypatch.setenv("SHOP_PROMPT", "new")

    assert "10 of 10" in processes.run_pytest("shop/test_refund.py", "-p", "no:asyncio").stdout
