"""A task, or a report on many tasks, as one HTML file that makes no network request.

Task trees come in. The Python files arrange them as plain values, and the Jinja templates in `templates/` draw those.

- `page.py` builds the view of one task. Read it first, beside `templates/task.html`.
- `conversation.py` arranges a task's messages so that each appears once.
- `report.py` builds the report, which embeds the views of the worst tasks. `excerpt.py` shortens a long one.
- `charts.py` works out the report's bars, and the ticks of every axis.
- `rendering.py` fills a template, with escaping on, and writes the file.

Both pages can be read without their scripts. `templates/page.js` adds the find box. `templates/report.js` adds the
values of the charts' bars, and the way back from a task to the list.
"""
