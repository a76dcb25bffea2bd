"""The Claude Agent SDK as a source of records. Nothing more of it is loaded until the application imports the SDK.

That SDK runs its agents in a CLI process, which reports what it does as JSON messages, called frames. In come those
frames and the application's prompts. Out go records of agents, model calls and tool calls, and the usage of no call.

- `patches.py` takes the prompts and the frames from the SDK.
- `connection.py` gives each frame to the prompt or subagent that it belongs to. Read it first.
- `prompts.py` holds the prompts, tool calls and subagents that are open.
- `transcript.py` puts an agent's model calls together from its frames.
- `running_total.py` finds the usage that the CLI's total has and no call showed.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from taskspan._base.guard import guarded
from taskspan._base.patching import Patches

PACKAGE = "claude_agent_sdk"


@guarded
def instrument(patches: Patches) -> None:
    """Patch the package now if it has been imported, and otherwise when it is."""
    stop_waiting()
    if sys.modules.get(PACKAGE):
        from taskspan._sources.agent_sdk.patches import apply

        apply(patches)
    elif PACKAGE not in sys.modules and importlib.util.find_spec(PACKAGE):
        sys.meta_path.insert(0, _Finder(patches))


def stop_waiting() -> None:
    """Remove the import hook, so that a later import of the SDK is not patched."""
    for finder in [entry for entry in sys.meta_path if isinstance(entry, _Finder)]:
        sys.meta_path.remove(finder)


class _Finder:
    """Has the other finders find the package, and patches it once it has loaded."""

    def __init__(self, patches: Patches) -> None:
        self._patches = patches
        self._is_finding = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != PACKAGE or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            spec.loader = _Loader(spec, self._loaded)  # type: ignore[assignment]
        return spec

    def _loaded(self) -> None:
        if self in sys.meta_path:
            instrument(self._patches)


class _Loader:
    """Stands in for the package's loader. It puts the real loader back, runs it, and then calls `when_loaded`."""

    def __init__(self, spec: ModuleSpec, when_loaded: Callable[[], None]) -> None:
        self._spec, self._when_loaded = spec, when_loaded
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._when_loaded()
