"""Where traces are kept: files, Jaeger and Tempo.

A path or a URL comes in, and lists of `Span` objects go out. A store does not divide traces into tasks.

- `store.py` defines `Store`, which both kinds of store implement. Read this file first.
- `files.py` reads a folder, a file or standard input. `prefilter.py` tells from a file's bytes that parsing is
  needless, and `stash.py` keeps content out of memory until it is needed.
- `back_ends.py` reads from a URL. `jaeger.py` and `tempo.py` know each product's search, and `http.py` sends the
  requests. `paging.py` splits a search whose answer is capped, and `already_read.py` spares fetching a trace twice.
- `formats.py` decodes the JSON of files and responses alike.
"""
