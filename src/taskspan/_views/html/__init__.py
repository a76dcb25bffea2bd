"""A task, or a report on many tasks, as one HTML file that makes no network request.

Task trees come in. The Python files arrange them as plain values, and the Jinja templates in `templates/` draw those.

- `page.py` builds the view of one task. Read it first, beside `templates/task.html`.
- `messages.py` turns recorded values into fields and messages, and `direction.py` says which way a text runs.
- `conversation.py` makes a turn of each model call. `changes.py` finds what a turn added to the history or removed.
- `search.py` gives the search box what it needs to know of the steps.
- `report.py` builds the report, which embeds the views of the worst tasks. `excerpt.py` shortens a long one.
- `charts.py` works out the report's bars, and the ticks of every axis.
- `costs.py` arranges the cost by cause, which both pages show.
- `rendering.py` fills a template, with escaping on, and writes the file.

Both pages can be read without their scripts. These are in `templates/`, and run in this order:

- `page.js` opens steps, keeps the address on the open step, and draws all that a model saw from the earlier turns.
- `text.js` matches a text, `find.js` judges what became of it, and `search.js` is the search box that uses both.
- `report.js` adds the values of the charts' bars, and the way back from a task to the list.
"""
