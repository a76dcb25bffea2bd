"""Records a run on a tape, and answers a later run's calls from that tape.

Records of agents, model calls and tool calls come in through the hooks of `_tracing/hooks.py`. A recording writes
them to a tape, unmasked. A replay gives back recorded results and responses, or raises `ReplayMiss`.

Read `session.py` first: it implements the hooks, and passes each record to the observers that are active.

- `recorder.py` is the observer that writes a tape, and `tape/` has the format.
- `player.py` is the observer that answers from a tape. `options.py` checks its arguments.
- `matching.py` decides which recorded agent a running agent stands for, and which recorded call comes next.
- `ignoring.py` takes out of that comparison the text that changes on each run, such as a date.
- `interception.py` predicts whether the player will be able to stop a tool that the model asks for.
- `stubs.py` makes the function that runs in a tool's place, with the types that `signatures.py` reads.
- `misses.py` words the error for a call that the tape lacks.
"""
