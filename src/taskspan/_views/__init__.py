"""How tasks, statistics and trials are shown to people.

Task trees and statistics come in from `_reading`, and trial outcomes from `_evals`. Terminal text, HTML pages,
JSON and CSV go out. The files here hold what the outputs share, so that the outputs say the same thing:

- `wording.py` has the titles, summaries and cautions of a task. Read it first.
- `sections.py` turns a step's content into titled text, and `parts.py` classifies the parts of a message.
- `units.py` formats money, tokens and time, and escapes untrusted text.
- `tables.py` has the tables of `stats`, `time_scale.py` the axis of a time line, and `trials.py` the sums of trials.
- `measures.py` words the headline figures of `stats`, and `comparison.py` has its tables of groups.
- `costs.py` has the cost by cause, in words and as JSON and CSV. `reasons.py` says in a line why a step failed.
- `as_json.py` has the structures that `--json` prints, and `as_csv.py` the rows of `--csv`.

`terminal/` and `html/` do the drawing. Text from a trace is untrusted, and each of the two escapes it on output.
"""
