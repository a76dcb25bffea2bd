"""File names that writers and readers must agree on."""

TAPE = ".tape.jsonl"

OWN_TRACE = ".jsonl"
"""The suffix of the trace files that taskspan writes."""

TRACES = (".json", ".jsonl", ".ndjson", ".json.gz", ".jsonl.gz", ".ndjson.gz")
"""The files of a folder that are read as traces."""
