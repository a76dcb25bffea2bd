"""File names that writers and readers must agree on."""

TAPE = ".tape.jsonl"

TRACES = (".json", ".jsonl", ".ndjson", ".json.gz", ".jsonl.gz", ".ndjson.gz")
"""The files of a folder that are read as traces."""
