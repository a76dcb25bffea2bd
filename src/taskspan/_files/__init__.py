"""The files that writers and readers share: trace folders, their retention, and the JSON in them.

Writers (the JSON Lines exporter and the tape recorder) hand in lines of bytes, which are appended to a private file
for each trace. Readers get the paths of a folder's trace files, and the JSON documents in each file. Nothing here
knows what a span is.

Read `folder.py` first. It says which files are taskspan's own, and how they are written, listed and deleted.

- `copies.py` says where the copies of a trace's open spans lie, and reads and deletes them.
- `json_documents.py` splits a file into JSON documents, and carries on past a damaged one.
- `suffixes.py` has the endings of file names.
"""
