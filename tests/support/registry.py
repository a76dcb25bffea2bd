"""Checks spans and metrics against the conventions' registry."""

from functools import cache
from importlib.resources import files

import yaml

_TYPES = {"string": str, "int": int, "double": float, "boolean": bool}


@cache
def _load(file):
    return yaml.safe_load(file.read_bytes())


@cache
def groups(kind):
    registry = files("taskspan.semconv") / "registry"
    every = [group for file in registry.iterdir() for group in _load(file).get("groups", [])]
    return {group["id"]: group for group in every if group["type"] == kind}


@cache
def types():
    return {each["id"]: each["type"] for group in groups("attribute_group").values() for each in group["attributes"]}


def span_problems(span):
    """Of a span made by taskspan. Other names than ours may be the SDK's, and are checked only if registered."""
    kind = "score" if "gen_ai.evaluation.name" in span.attributes else span.attributes.get("gen_ai.operation.name")
    group = groups("span").get(f"span.taskspan.{kind}")
    problems = _problems(span.attributes, group)
    for event in span.events:
        if event.name.startswith("taskspan") and f"event.{event.name}" not in groups("event"):
            problems.append(f"unregistered event {event.name}")
        problems += _problems(event.attributes, groups("event").get(f"event.{event.name}"))
    return [f"{span.name}: {problem}" for problem in problems]


def metric_problems(metric):
    group = groups("metric").get(f"metric.{metric.name}")
    if group is None or group["unit"] != metric.unit:
        return [f"unregistered metric {metric.name} in {metric.unit}"]
    allowed = {each["ref"] for each in group["attributes"]}
    labels = [point.attributes for point in metric.data.data_points]
    extra = [f"unregistered label {name}" for each in labels for name in each if _template(name) not in allowed]
    return [f"{metric.name}: {problem}" for problem in extra + [p for each in labels for p in _problems(each, group)]]


def _problems(attributes, group):
    problems = []
    allowed = {each["ref"] for each in group["attributes"]} if group else set()
    for name, value in attributes.items():
        prefix, _, key = name.rpartition(".")
        if name not in types() and prefix == "taskspan.symptom" and _fits(key, types()["taskspan.symptom.name"]):
            name = prefix
        name = _template(name)
        if name.startswith("taskspan.") and name not in allowed:
            problems.append(f"{name} is not registered here")
        elif name in types() and not _fits(value, types()[name]):
            problems.append(f"{name} is {value!r}, which is no {types()[name]}")
    return problems


def _template(name):
    return "taskspan.label" if name.startswith("taskspan.label.") else name


def _fits(value, kind):
    if kind == "template[any]":
        return isinstance(value, str | int | float)
    if isinstance(kind, dict):
        return value in [member["value"] for member in kind["members"]]
    if kind.endswith("[]"):
        return isinstance(value, tuple | list) and all(_fits(item, kind[:-2]) for item in value)
    return type(value) is _TYPES[kind.removeprefix("template[").removesuffix("]")]
