"""The lock for all that the application's threads share while they are traced."""

import os
import threading

state_lock = threading.RLock()
"""Guards the totals and open steps of runs, the pending tool calls, the state of the sources, and every `Recent`.

Hold it for a few operations only, and never while the application's code or an exporter runs. One lock serves them all,
so there is no order of locks to get wrong. It is re-entrant, because a finalizer may end a call at any allocation.
"""

if hasattr(os, "register_at_fork"):
    # The lock is held across a fork, so that the child inherits no half-made change.
    os.register_at_fork(
        before=state_lock.acquire,
        after_in_parent=state_lock.release,
        after_in_child=state_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )
