"""What `taskspan demo` runs: a shop's support agent, on the real client and real tracing, with a scripted model.

Nothing comes in, and no key or network is needed. Spans go out through the provider that the command has set up.

There are two demos. Read `agents.py` first: it is one task with a planted fault, written as an application would
write it. Its tools are in `shop.py`, and `script.py` answers in place of the model.

`day.py` makes a whole day of varied tasks, for `demo --tasks N`. `schedule.py` says who writes and when,
`cases.py` has their questions and the model's turns, and `clock.py` gives their spans made-up times. The day is
seeded, so its tasks depend on the order of the random draws.

The prompts and the tools' docstrings are sent to the model. Stored tapes hold those of the single task, along with the
name of the class `agents.Brief`, so changing them breaks the replay of those tapes.
"""
