"""What the source imports: no circle, and nothing that is not declared."""

import ast
import graphlib
import re
import sys
import tomllib
from importlib import metadata

import pytest
from support import ROOT, processes

pytestmark = pytest.mark.any_version

SOURCE = ROOT / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def imports_of(path):
    """Wherever they stand: in a function or under `TYPE_CHECKING` too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            whole = [f"{node.module}.{each.name}" for each in node.names]
            yield from (name if name in MODULES else node.module for name in whole)


def test_no_files_import_each_other_in_a_circle():
    graph = {name: set(imports_of(path)) & MODULES.keys() for name, path in MODULES.items()}

    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES) > 100


def test_every_imported_package_is_declared():
    def normal(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = set(map(normal, project["dependencies"]))
    imported = {name.partition(".")[0] for path in MODULES.values() for name in imports_of(path)}
    # These are imported only in a process that already uses them.
    of_the_host = {"pytest", "_pytest", "pluggy", "claude_agent_sdk"}
    of_the_host |= {"crewai", "langchain_core", "pydantic_ai", "strands"}
    providers = metadata.packages_distributions()

    standard = sys.stdlib_module_names | {"annotationlib"}  # That one came with Python 3.14.
    others = imported - standard - of_the_host - {"taskspan"}
    assert sorted(name for name in others if not declared & set(map(normal, providers.get(name, ())))) == []


@pytest.mark.slow
@pytest.mark.parametrize(("content", "is_loaded"), [("off", False), ("masked", True)])
def test_the_masking_rules_are_loaded_at_the_start_and_only_if_needed(content, is_loaded):
    script = f"import sys, taskspan; taskspan.instrument(content={content!r}); print('phonenumbers' in sys.modules)"

    assert processes.run(sys.executable, "-c", script).stdout.strip() == str(is_loaded)
