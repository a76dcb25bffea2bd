"""Runs an agent again as a test, and makes tests from recorded runs.

Live records, tapes and traces come in. Out go a `Task` for each run, the outcome of each trial, and the files of a
regression case. `taskspan replay`, `taskspan case`, the pytest plugin and `capture()` are built on this package.

Read `capture.py` first: it collects a run's steps in memory, and makes tasks of them.

- `trials.py` adds a player and a verdict to a capture, and `rates.py` has the statistics of many trials.
- `briefs.py` turns a recorded brief into the arguments of the function that runs again.
- `tape_excerpts.py` makes a case's tape, `tape_masking.py` masks that tape, and `case_file.py` writes the test.
- `tape_withholding.py` takes the tools with content off out of that tape, and `tape_blanking.py` its files and bytes.
- `case_options.py` works out which tools the test must run live, and which text it must ignore.
"""
