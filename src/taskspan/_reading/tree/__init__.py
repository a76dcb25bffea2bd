"""The spans of a trace as a tree of tasks.

Spans come in, in any order and from any library. They may be repeated, unfinished or without their parent.
`TaskTree` objects go out, in which each model call and tool call counts once.

Read `span.py` first, and then follow the data:

- `span_parser.py` interprets one span's attributes, with `dialects.py` for other libraries' names, `spend.py` for
  tokens and cost, and `score.py` for scores.
- `trace.py` links the spans into a tree, and `duplicates.py` finds the calls that were traced twice.
  `agent_usage.py` keeps the usage on another library's agent span from counting again beside that of its calls.
- `task_tree.py` divides the tree into tasks, `totals.py` sums them, and `nodes.py` lays one out for display.
  `tool_uses.py` finds the tool calls that a model asked for and that no span answers.
- `content.py`, `dialogue.py` and `inputs.py` read the recorded messages, arguments and results.
  `json_text.py` reads the JSON inside a text without changing its numbers.
"""
