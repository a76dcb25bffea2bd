"""What a back end is asked for when a filter can be met by any span of a task.

Each clause must find every task that the filter accepts, including those that older versions and other libraries wrote.
It may find more, since the filter is still applied to what comes back.
"""

import re

from taskspan import semconv as sc
from taskspan._reading.stores.store import Attribute, Clause

_SYMPTOM_NAMES = [value for name, value in vars(sc).items() if name.startswith("TASKSPAN_SYMPTOM_NAME_")]
_HASH_PREFIX = re.compile(r"[0-9a-fA-F]{0,15}")
# The reader gives these names to agents whose spans have none.
_ASSUMED_AGENT_NAMES = ("agent", "claude_code")

PAUSED = Clause(attributes=(Attribute(sc.TASKSPAN_AGENT_PAUSED, True),), is_rare=True)

# Claude Code marks a failure with `success` alone.
ERROR = Clause(attributes=(Attribute("success", False), Attribute("success", "false")), failed=True, is_rare=True)


def of_symptom(symptom: str) -> Clause:
    """An agent's span names its symptoms when it ends. Until then, or after a crash, only the events do."""
    names = _SYMPTOM_NAMES if symptom == "any" else [symptom]
    return Clause(
        attributes=tuple(Attribute(f"{sc.TASKSPAN_SYMPTOM}.{name}", True) for name in names),
        event_attributes=tuple(Attribute(sc.TASKSPAN_SYMPTOM_NAME, name) for name in names),
        is_rare=True,
    )


def of_agent(agent: str) -> Clause | None:
    """Other libraries name an agent in OpenInference's attribute, or only in the name of its span."""
    if agent in _ASSUMED_AGENT_NAMES:
        return None
    return Clause(
        attributes=(Attribute(sc.GEN_AI_AGENT_NAME, agent), Attribute("agent.name", agent)),
        span_names=(f"{sc.SPAN_INVOKE_AGENT} {agent}", agent),
    )


def of_prompt(prompt: str) -> Clause | None:
    """Return `None` for what may be the start of a hash, since Jaeger compares only whole values."""
    if _HASH_PREFIX.fullmatch(prompt):
        return None
    version = Attribute(sc.GEN_AI_PROMPT_VERSION, prompt)
    return Clause(attributes=(version, Attribute(sc.TASKSPAN_PROMPT_HASH, prompt.lower())))
