"""The pytest plugin, which runs a test marked `trials` several times and passes it if enough of the runs pass.

A marked test is a case, and each run of it is a trial. pytest's items and options come in. One report for each case
goes out, and at the end a table of pass rates and costs.

Read `trial_runner.py` first: it runs one case. `plugin.py` is the entry point, and `trial_hooks.py` hands each case to
a runner. `marker.py` decides whether a test is a case, `plan.py` reads the marker's arguments, `fixture.py` is the
`trial` fixture, and `failure_report.py` words a failure. `results.py` gathers the cases, `summary.py` prints them, and
`budget.py` keeps the limit on cost.

pytest loads `plugin` in every project that has taskspan installed. So that module, and all that it imports at its top,
loads no SDK and must work on pytest 6.2 and pluggy 0.13.
"""
