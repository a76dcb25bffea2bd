"""Agent frameworks as a source of agents and tool calls. Nothing here runs unless `frameworks` is set.

In come the calls of a few methods of each framework. Out go the same steps that `taskspan.agent` and
`taskspan.call_tool` would make. Model calls are left to the `anthropic` source, except those that `litellm.py`
reports, since LiteLLM does not use that SDK.

- `steps.py` is the one way to begin, fail and end an agent or a tool call. Read it first.
- `descriptions.py` has the values that an adapter gives it. `agent_wrapper.py` and `tool_wrapper.py` act on those.
- `adapter.py` applies an adapter's patches, once the application has imported the modules that they name.
- Every other file is the adapter of the framework of that name. It has `PATCHES`, and only translates.
"""

import importlib
from collections.abc import Collection

from taskspan._base.guard import guarded
from taskspan._sources.frameworks.adapter import Adapter

_adapters: dict[str, Adapter] = {}


def instrument(names: Collection[str]) -> None:
    """Trace the frameworks with these names, and no others."""
    for name in set(_adapters) - set(names):
        _adapters.pop(name).undo()
    for name in names:
        _apply(name)


@guarded
def _apply(name: str) -> None:
    if name not in _adapters:
        _adapters[name] = Adapter(name, importlib.import_module(f"{__name__}.{name}").PATCHES)
    _adapters[name].apply()
