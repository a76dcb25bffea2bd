"""Tasks and figures in the terminal.

A command passes in a `Terminal` and what it has read, and the functions here print it to fit the terminal's width.

- `console.py` has `Terminal`, through which everything is printed. Read it first.
- `tree.py` prints one task, for `taskspan show`.
- `listing.py` prints several tasks, for `taskspan list`, and a conversation.
- `figures.py` prints the statistics of `taskspan stats`, and `costs.py` the causes of `taskspan cost`.
- `replay.py` prints a tape and its trials, for `taskspan replay`.
- `ascii_fallback.py` keeps trees and bars readable where the output is not UTF-8.

`Terminal` escapes control characters and reads no markup, so text from a trace cannot act on the terminal.
"""
