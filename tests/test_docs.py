"""Each page's `python` and `console` blocks run in order, in one empty folder.

A Python block whose first line is `# name.py` is saved under that name, and a test file is run with pytest. In a
console block, each line of output must appear, with `…` for anything, any id for an id, and any time for a tree's bar
and time. A later command gets the id that really appeared.

A `py` block needs another package or some set-up, so the tests of its subject run it with `support.run_example`.
"""

import importlib.util
import re
import runpy
import sys
from pathlib import Path

import pytest
from support import ROOT, example, processes, require
from support.receiver import Receiver

pytestmark = pytest.mark.any_version

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ID = re.compile(r"\b((?=[a-f]*\d)[0-9a-f]{6,32})\b")
BAR_AND_TIME = re.compile(r"[█▌▐]+ +[\d.]+m?s *")


def name_of(page):
    return str(page.relative_to(ROOT))


def run(command, **options):
    done = processes.run(*command, **options)
    assert "taskspan lost" not in done.stderr, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def run_python(source, folder):
    named = re.match(r"# (\w+\.py)\n", source)
    (path := folder / (named[1] if named else "block.py")).write_text(source)
    run([sys.executable, *(["-m", "pytest"] if path.name.startswith("test_") else []), path.name])


def run_console(block, ids):
    for command, *lines in (each.splitlines() for each in re.split(r"(?m)^\$ ", block)[1:]):
        printed = run(["bash", "-o", "pipefail", "-c", ID.sub(lambda found: ids.get(found[0], found[0]), command)])
        for line in lines:
            pieces = ID.split(BAR_AND_TIME.sub("…", line))
            texts = [
                ".*".join(re.escape(part.rstrip(" ") if "…" in text else part) for part in text.split("…"))
                for text in pieces[::2]
            ]
            found = re.search("([0-9a-f]{6,32})".join(texts), printed)
            assert found, f"{command} did not print {line!r}:\n{printed}"
            ids.update(zip(pieces[1::2], found.groups(), strict=True))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=name_of)
def test_the_blocks_run(page, user_shell):
    ids = {}
    with Receiver().up() as receiver:
        for kind, block in BLOCK.findall(page.read_text().replace("http://localhost:4318", receiver.url)):
            if kind == "python":
                run_python(block, user_shell)
            else:
                run_console(block, ids)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        # The built site holds only the docs.
        assert page.parent == ROOT or target.resolve().is_relative_to(ROOT / "docs"), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_index_links_to_every_page():
    index = ROOT / "docs/index.md"
    linked = {index.parent / name for name in re.findall(r"\]\(([^)#]*\.md)", index.read_text())}

    assert linked == set(PAGES[2:]) - {index}


@pytest.mark.slow
def test_the_generated_reference_is_current():
    outputs = runpy.run_path(str(ROOT / "scripts/generate_reference.py"))["outputs"]()

    assert [path.name for path, text in outputs.items() if path.read_text() != text] == [], "run `make generate`"


def test_the_eval_in_the_docs_is_that_of_the_example():
    assert example("guides/testing.md", "stubs=") == (ROOT / "examples/shop/test_refund.py").read_text()


def save_examples(page, *names):
    for name in names:
        Path(name).write_text(example(page, f"# {name}\n"))


def run_shell_session(page):
    (block,) = re.findall(r"(?ms)^```shell-session\n(.*?)^```", (ROOT / "docs" / page).read_text())
    run_console(block, {})


def test_the_guide_to_frameworks(user_shell, monkeypatch):
    require(importlib.util.find_spec("pydantic_ai"), "pydantic_ai, from the frameworks extra")
    save_examples("guides/frameworks.md", "desk.py", "try_it.py", "service.py")
    run_shell_session("guides/frameworks.md")

    request = """
import service
from fastapi.testclient import TestClient

TestClient(service.app).post("/tickets/ticket-4712?question=Where+is+order+A-1042").raise_for_status()
"""
    with Receiver().up() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        run([sys.executable, "-c", request])
    assert {"invoke_agent support", "invoke_agent clerk", "execute_tool find_order"} <= set(receiver.names)


def test_the_guide_to_mcp(user_shell):
    require(importlib.util.find_spec("mcp"), "the mcp package")
    if not hasattr(importlib.import_module("mcp"), "Client"):
        pytest.skip("the guide is for version 2")
    save_examples("guides/mcp.md", "lead.py", "library.py")
    lead = Path("lead.py")
    with_carrier = example("guides/mcp.md", "taskspan.carrier()")
    lead.write_text(lead.read_text().replace("async def answer", f"{with_carrier}\n\nasync def answer"))

    run_shell_session("guides/mcp.md")

    spans = "".join(path.read_text() for path in Path("traces").glob("*.jsonl"))
    task_ids = re.findall(r'"taskspan\.task\.id", ?"value": ?{"stringValue": ?"(\w+)"', spans)
    assert len(set(task_ids)) == 1
