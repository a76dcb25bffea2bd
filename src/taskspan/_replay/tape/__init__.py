"""The stored format of a tape: JSON Lines, with a header and then one line for each entry.

The application's values and exceptions come in and become JSON. A file comes in and becomes a `Tape`, which is a
tree of recorded agents with their calls. Tapes that a released version wrote must keep opening.

Read `entries.py` first: it declares each kind of line.

- `values.py` and `exceptions.py` convert the application's objects to JSON and back.
- `reader.py` reads a file, and `keys.py` says when a call equals a recorded call.
- `secrets.py` removes credentials, and `blank_files.py` has the files that replace real ones on a masked tape.
- `tape_folder.py` finds the tapes in a folder by their task or their user, without reading them as a `Tape`.
"""
