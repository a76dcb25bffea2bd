"""Write the reference pages for the Python API and the commands from the docstrings and the options in the source.

The pages are committed, so that they can be read in the repository as well as on the built site.
"""

import re
from pathlib import Path
from typing import Any

import griffe
import typer.main

import taskspan
from taskspan._cli import app

ROOT = Path(__file__).parent.parent
NOTICE = "<!-- Generated from the source by `make generate`. -->"
LONGEST_SIGNATURE = 100

SECTIONS = {
    "Set-up": ["instrument", "configure", "flush", "uninstrument", "TaskSampler"],
    "Tracing": ["agent", "Run", "tool", "call_tool", "model_call", "charge", "label", "score", "carrier", "LogFilter"],
    "Masking": ["Masker", "mask"],
    "Exporting": ["OTLPExporter", "JSONLExporter", "TaskSpanProcessor"],
    "Reading": ["read", "Task", "Totals", "ModelCall", "ToolCall", "NotRecordedError"],
    "Testing": ["capture", "record", "replay", "ReplayMiss"],
}
LIST_TITLES = {"parameters": "Arguments", "attributes": "Attributes", "raises": "Raises"}


def signature(name: str, function: griffe.Function) -> str:
    """Return a call of the function with its parameters, one to a line if they are many."""
    parameters = []
    has_star = False
    for parameter in function.parameters:
        if parameter.name == "self":
            continue
        text = parameter.name
        if parameter.kind is griffe.ParameterKind.var_positional:
            text = f"*{text}"
            has_star = True
        elif parameter.kind is griffe.ParameterKind.var_keyword:
            text = f"**{text}"
        elif parameter.kind is griffe.ParameterKind.keyword_only and not has_star:
            parameters.append("*")
            has_star = True
        if not text.startswith("*") and parameter.default is not None:
            text = f"{text}={parameter.default}"
        parameters.append(text)
    line = f"{name}({', '.join(parameters)})"
    if len(line) > LONGEST_SIGNATURE:
        line = f"{name}(\n" + "".join(f"    {text},\n" for text in parameters) + ")"
    return f"```py\n{line}\n```"


def list_item(entry: Any) -> str:
    """Return an argument, an attribute or an exception as one item of a list."""
    name = getattr(entry, "name", None) or entry.annotation
    description = entry.description.replace("\n", "\n    ")
    return re.sub(r"(?m) +$", "", f"- `{name}`: {description}")


def docstring(member: griffe.Object) -> list[str]:
    """Return the paragraphs of a Google-style docstring as Markdown."""
    if member.docstring is None:
        return []
    paragraphs = []
    for section in member.docstring.parse("google", warnings=False):
        kind = section.kind.value
        if kind == "text":
            paragraphs.append(section.value)
        elif kind in LIST_TITLES:
            paragraphs += [f"**{LIST_TITLES[kind]}**", "\n".join(map(list_item, section.value))]
        elif kind in ("returns", "yields"):
            paragraphs.append(f"**{kind.title()}:** " + " ".join(entry.description for entry in section.value))
        elif kind == "admonition":
            # The examples are fragments. The docs' tests would run a block marked `python`.
            paragraphs += [f"**{section.title}**", section.value.contents.replace("```python", "```py")]
        else:
            raise ValueError(f"{member.path} has a docstring section of the unknown kind {kind!r}")
    return paragraphs


def describe(name: str, member: griffe.Object, heading: str) -> list[str]:
    """Return the paragraphs for a function or a property, or for a class and its documented members."""
    paragraphs = [f"{heading} `{name}`"]
    if isinstance(member, griffe.Function):
        paragraphs.append(signature(name, member))
    if not isinstance(member, griffe.Class):
        return paragraphs + docstring(member)

    constructor = member.members.get("__init__")
    # Users make an instance of a class only where its docstring lists the arguments.
    if isinstance(constructor, griffe.Function) and member.docstring and "Args:" in member.docstring.value:
        paragraphs.append(signature(name, constructor))
    paragraphs += docstring(member)
    for inner_name, inner in member.members.items():
        if not inner_name.startswith("_") and inner.docstring:
            paragraphs += describe(f"{name}.{inner_name}", inner, "####")
    return paragraphs


def api_page() -> str:
    listed = sorted(name for names in SECTIONS.values() for name in names)
    if listed != taskspan.__all__:
        raise ValueError(f"SECTIONS must list each public name once: {set(listed) ^ set(taskspan.__all__)}")
    package = griffe.load("taskspan", search_paths=[ROOT / "src"])
    paragraphs = ["# Python API", NOTICE, "Each name here is imported from `taskspan`."]
    for title, names in SECTIONS.items():
        paragraphs.append(f"## {title}")
        for name in names:
            paragraphs += describe(name, package[name].final_target, "###")
    return "\n\n".join(paragraphs) + "\n"


def parameter_row(parameter: Any) -> str:
    """Return an argument or an option of a command as a row of a table."""
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        written = value
    elif parameter.is_flag:
        written = ", ".join(parameter.opts + parameter.secondary_opts)
    else:
        written = f"{', '.join(parameter.opts)} {value}"
    meaning = " ".join((parameter.help or "").split())
    if parameter.default:
        meaning += f" Default: `{parameter.default}`."
    cells = [f"`{written}`", meaning]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def command_section(name: str) -> list[str]:
    program: Any = typer.main.get_command(app._build_app(name))
    command = program.commands[name]
    examples = "\n".join(f"taskspan {example}" for example in app.COMMANDS[name].examples)
    rows = [parameter_row(parameter) for parameter in command.params if not parameter.hidden]
    table = "\n".join(["| argument | meaning |", "| --- | --- |", *rows])
    return [f"### `taskspan {name}`", command.help, f"```sh\n{examples}\n```", table]


def commands_page() -> str:
    paragraphs = ["# Commands", NOTICE, "`taskspan COMMAND --help` prints the same text."]
    groups = dict.fromkeys(command.group for command in app.COMMANDS.values())
    for group in groups:
        paragraphs.append(f"## {group}")
        for name, command in app.COMMANDS.items():
            if command.group == group:
                paragraphs += command_section(name)
    return "\n\n".join(paragraphs) + "\n"


def outputs() -> dict[Path, str]:
    return {
        ROOT / "docs/reference/api.md": api_page(),
        ROOT / "docs/reference/commands.md": commands_page(),
    }


if __name__ == "__main__":
    for path, text in outputs().items():
        path.write_text(text, encoding="utf-8")
