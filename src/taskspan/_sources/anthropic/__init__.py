"""The only package that imports the anthropic SDK or knows its private names.

In come the SDK's request options, HTTP responses and events, through the patches that `patch_table.py` lists. Out go
records of model calls, tool calls and tool runners, for `_tracing`. Read `calls.py` first: it follows one model call.

- `streams.py` follows a response's body to its end, and `chat_span.py` gives the call's span the SDK's attributes.
- `tracer.py` keeps the SDK from making a second span, and `other_tracers.py` warns of libraries that make one.
- `interception.py` lets record and replay answer or inspect an HTTP request.
- `runner.py`, `batches.py` and `sessions.py` follow tool runners, Message Batches and managed sessions.
- `dreams.py` counts the usage of dreams, which are jobs that the API runs.
- `clients.py` and `sdk_values.py` read the SDK's objects, and `transport.py` finds its HTTP library.
- `twins.py` makes the sync and the async form of a simple patch.
"""
