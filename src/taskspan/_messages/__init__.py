"""Requests and responses of the Messages API as plain data, and what can be worked out from them.

A source passes in the JSON body of a request, and the body or the server-sent events of its response. Tracing and
pricing get back a `Request`, a `Reply` and the reply's `Usage`. Nothing here imports the SDK or starts a span.

Read `request.py` first, then `reply.py` and `usage.py`. The other files compare one turn with the next:

- `hashes.py` fingerprints prompts, tools and messages.
- `history.py` finds the messages that an earlier span has recorded, so that they are not recorded again.
- `continuations.py` finds the call that a request continues, and `sizes.py` measures what the request adds.
- `cache_breaks.py` notices when a conversation stops reading the prompt cache, and finds the cause.

This code runs on every model call, which is why it has small caches and parses a stream's text only on demand.
"""
