"""One module for each command. `app.COMMANDS` lists them, and `show.py` is the one to read first.

Each module has a function named `command`. typer makes an argument or an option of each of its parameters, and prints
its docstring as `--help`. The parameter `where` is always `--from`, and not `--where`, which filters by label.

A command that reads does so inside `with TerminalReport() as diagnostics`, which collects the warnings and notes of
the read and prints them on standard error. The result goes to standard output through a `Terminal`: `say` wraps its
text, `row` does not, and `json` prints a document.

A command fails by raising `CommandError`. A module is imported only when its command is chosen.
"""
