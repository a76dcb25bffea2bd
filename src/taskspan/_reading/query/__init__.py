"""Finding tasks in a store.

A `Store` comes in, with a run's name or a `Filter`. `TaskTree` objects go out, with their scores. A store may give
more traces than were asked for, so every condition is tested here.

- `lookup.py` opens a store and finds one run by its name, as `show` does. Read this file first.
- `search.py` finds all the tasks that pass a filter, as `list` and `stats` do.
- `filters.py` holds the conditions, and turns them into the `Query` that lets a store skip traces.
  `clauses.py` says how a back end finds a symptom, an error, an agent or a prompt.
- `text_search.py` looks for a text whatever its case, accents and spacing.
- `score_join.py` decides which run a score belongs to, since a score may lie in a trace of its own.
"""
