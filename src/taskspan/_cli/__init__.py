"""The `taskspan` program: arguments come in, and text, JSON or a page goes out, with an exit status.

Read `app.py` first, then `commands/show.py`. `taskspan show last` takes this way:

1. `app.main` calls the function `command` in the module of the command's name, and turns any error into one line.
2. `show.command` checks the flags, and asks `options.read_runs` for the run.
3. `read_runs` opens a store (files, Jaeger or Tempo) in `_reading`, which finds the spans and builds a `TaskTree`.
4. `steps_of` lists the tree's steps, and `_views/terminal/tree.py` prints them.

The other files hold what several commands share: `options.py` says where to read, `filter_options.py` which tasks to
read, and `sending.py` where to send. `errors.py` has the way to fail, `user_code.py` loads a function that a flag
names, and `tapes.py` opens a tape.
"""
