"""The spans of tool calls.

In come the `tool_use` and `tool_result` blocks of a conversation, and the calls of the application's tools.
Out goes one `execute_tool` span for each call, linked to the model call that asked for it.

Read `tool_span.py` first. A call of a `@tool` function goes through these stages:

1. A response asks for the tool. `observed.py` stores the `tool_use` block as a `PendingCall` (`pending.py`).
2. The application runs the tool. `begin_tool` (`decorators.py`) claims the block, by its id or by comparing
   arguments (`arguments.py`), and starts a `ToolSpan`.
3. The tool returns. `results.py` copies the result, and the end time is fixed. The span is held open, because the
   application may still tell the model that the call failed.
4. The next request carries the `tool_result`, and `observed.py` ends the span.

If nothing claimed the block, stage 4 infers the whole span from the conversation. `observed.py` also records the
tools that the API runs itself, and `reported.py` records the calls of which a source sees only the start and the end.
`error_results.py` recognizes a result that reports a failure, at stages 3 and 4.
"""
