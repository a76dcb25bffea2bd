"""Write the constants of `taskspan.semconv` and `docs/reference/conventions.md` from the registry, their one source."""

import json
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src/taskspan/semconv"
NOTICE = "Generated from `src/taskspan/semconv/registry` by `make generate`."

Group = dict[str, Any]


def groups(kind: str) -> list[Group]:
    files = sorted((PACKAGE / "registry").glob("*.yaml"))
    every = [group for file in files for group in yaml.safe_load(file.read_bytes()).get("groups", [])]
    return [group for group in every if group["type"] == kind]


def attributes() -> list[Group]:
    return [attribute for group in groups("attribute_group") for attribute in group["attributes"]]


def members(attribute: Group) -> list[Group]:
    return attribute["type"]["members"] if isinstance(attribute["type"], dict) else []


def span_name(span: Group) -> str:
    return str(span["annotations"]["taskspan"]["name"])


def constant(name: str, value: str, brief: str) -> str:
    return f'{name.upper().replace(".", "_")}: Final = "{value}"\n"""{brief}"""\n'


def constants() -> str:
    parts = [f'"""The names of all that taskspan emits.\n\n{NOTICE}\n"""\n\n# ruff: noqa: E501\n# fmt: off\n']
    parts.append("from typing import Final\n")
    for attribute in attributes():
        name = attribute["id"]
        parts.append(constant(name, name, attribute["brief"]))
        parts += [constant(f"{name}.{each['id']}", each["value"], each["brief"]) for each in members(attribute)]
    for span in groups("span"):
        operation = span_name(span).split()[0]
        parts.append(constant(f"span.{operation}", operation, f"`{span_name(span)}`. {span['brief']}"))
    parts += [constant(event["id"], event["name"], event["brief"]) for event in groups("event")]
    parts += [constant(metric["id"], metric["metric_name"], metric["brief"]) for metric in groups("metric")]
    return "\n".join(parts)


def instruments() -> str:
    rows = ""
    for metric in groups("metric"):
        buckets = metric.get("annotations", {}).get("taskspan", {}).get("buckets", [])
        rows += f'    "{metric["metric_name"]}": ("{metric["unit"]}", "{metric["brief"]}", {buckets}),\n'
    return (
        f'"""Each metric\'s unit, description and buckets. A counter has no buckets.\n\n{NOTICE}\n"""\n\n'
        "# ruff: noqa: E501\n# fmt: off\n\n"
        f"INSTRUMENTS: dict[str, tuple[str, str, list[float]]] = {{\n{rows}}}\n"
    )


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [head, ["---"] * len(head), *rows])


def requirements(group: Group) -> str:
    by_level: dict[str, list[str]] = {}
    for reference in group["attributes"]:
        level = reference["requirement_level"]
        words = level["conditionally_required"].rstrip(".") if isinstance(level, dict) else level.capitalize()
        by_level.setdefault(words.replace("Opt_in", "With content on"), []).append(f"`{reference['ref']}`")
    return table(["requirement", "attributes"], [[level, ", ".join(names)] for level, names in by_level.items()])


def attribute_row(attribute: Group) -> list[str]:
    values = "".join(f"<br>`{each['value']}`: {each['brief']}" for each in members(attribute))
    example = attribute["examples"][0]
    shown = example if isinstance(example, str) else json.dumps(example)
    kind = "string" if values else attribute["type"]
    return [f"`{attribute['id']}`", kind, attribute["brief"] + values, f"`{shown}`"]


def metric_row(metric: Group) -> list[str]:
    labels = ", ".join(f"`{reference['ref']}`" for reference in metric["attributes"])
    return [f"`{metric['metric_name']}`", metric["instrument"], f"`{metric['unit']}`", metric["brief"], labels]


def manual() -> str:
    parts = [
        "# Conventions",
        f"{NOTICE} The registry is in Weaver's YAML form and ships in the package. Each name is a constant of"
        " `taskspan.semconv`, in capitals with underscores; spans, events and metrics start with `SPAN_`, `EVENT_`"
        " and `METRIC_`. A chat span also has the other attributes of the anthropic SDK's own span.",
        "## Spans",
    ]
    for span in groups("span"):
        parts += [f"### `{span_name(span)}`", f"{span['brief']} Kind: {span['span_kind']}.", requirements(span)]
    parts.append("## Events")
    for event in groups("event"):
        parts += [f"### `{event['name']}`", event["brief"], requirements(event)]
    parts += ["## Metrics", table(["name", "kind", "unit", "meaning", "labels"], [*map(metric_row, groups("metric"))])]
    for group in groups("attribute_group"):
        rows = [attribute_row(attribute) for attribute in group["attributes"]]
        parts += [f"## {group['brief']}", table(["name", "type", "meaning", "example"], rows)]
    return "\n\n".join(parts) + "\n"


def outputs() -> dict[Path, str]:
    return {
        PACKAGE / "__init__.py": constants(),
        PACKAGE / "_instruments.py": instruments(),
        ROOT / "docs/reference/conventions.md": manual(),
    }


if __name__ == "__main__":
    for path, text in outputs().items():
        path.write_text(text, encoding="utf-8")
