"""Where calls come from. Each source patches an SDK and turns what that SDK does into records.

In come an SDK's own objects: request options, HTTP responses, stream events and the frames of a CLI. Out go the plain
records of `_records`, which `_tracing` turns into totals, metrics and spans, and usage that belongs to no single call.

- `anthropic/` follows the `anthropic` SDK, which makes its HTTP requests in this process.
- `agent_sdk/` follows the Claude Agent SDK, which makes its requests in a CLI process and reports them as frames.
- `frameworks/` follows agent frameworks, which say who called whom and run the tools.
- `listed_agents.py` traces the functions that the `agents` setting names.
- `counts.py` has the arithmetic that both SDKs need to compare the calls they saw with a reported running total.

Read `anthropic/calls.py` first. The code here runs inside the application's own calls, so its entry points are
`guarded`: a fault in tracing does not reach the application.
"""
