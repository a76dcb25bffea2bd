"""The Claude Agent SDK as a source of records. Nothing more of it is loaded until the application imports the SDK.

That SDK runs its agents in a CLI process, which reports what it does as JSON messages, called frames. In come those
frames and the application's prompts. Out go records of agents, model calls and tool calls, and the usage of no call.

- `patches.py` takes the prompts and the frames from the SDK.
- `connection.py` gives each frame to the prompt or subagent that it belongs to. Read it first.
- `prompts.py` holds the prompts, tool calls and subagents that are open.
- `transcript.py` puts an agent's model calls together from its frames.
- `running_total.py` finds the usage that the CLI's total has and no call showed.
"""

from taskspan._base.guard import guarded
from taskspan._base.imports import ImportWatcher
from taskspan._base.patching import Patches

PACKAGE = "claude_agent_sdk"

_imports = ImportWatcher()


@guarded
def instrument(patches: Patches) -> None:
    """Patch the package now if it has been imported, and otherwise when it is."""
    stop_waiting()
    _imports.when_imported(PACKAGE, lambda: _apply(patches))


def stop_waiting() -> None:
    """Remove the import hook, so that a later import of the SDK is not patched."""
    _imports.stop()


@guarded
def _apply(patches: Patches) -> None:
    from taskspan._sources.agent_sdk.patches import apply

    apply(patches)
