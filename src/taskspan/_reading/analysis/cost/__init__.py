"""Cost by cause: why tasks cost what they did. It works from token counts and sizes, and needs no content.

A request pays again for all that earlier turns added to its conversation. So the input of each call is divided into
stretches, by what first added them, and each stretch is priced in every call that sends it. Read in this order:

1. `causes.py` names the causes, and has `Split`, which sums dollars by cause.
2. `calls.py` reads the facts of each model call from its span, and finds the call that it continues.
3. `context.py` divides a call's input into stretches, from how much it grew since that call.
4. `task_cost.py` prices the stretches.
5. `summary.py` adds tasks up, overall and in groups. `CostLedger` and `summarize_run` are the ways in.
6. `savings.py` finds what would have cost less.
"""
