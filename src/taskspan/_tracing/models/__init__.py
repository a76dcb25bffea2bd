"""The spans of model calls.

In comes a `ModelRecord`, which a source fills in with the request and then with the reply.
Out go a `chat` span, the call's tokens and cost in its agents' totals, and metrics and symptoms.

Read `model_span.py` first. A call goes through these methods of `ModelSpan`:

1. The constructor ends the tool calls whose results the request carries, and counts a turn.
2. `start` starts the span.
3. `end` prices the call, counts it, notes the tools that the reply asks for, and ends the span.

`attributes.py` turns the record into the span's attributes, and `cost_attributes.py` adds those that explain its cost.
`unattributed.py` counts usage that a source reports only as a sum, and that therefore has no span.
`model_call.py` has `model_call()`, for a call that does not pass through the anthropic SDK.
`charges.py` has `charge()`, for a cost that comes from no model call.
"""
