"""The spans of agents.

In comes a block or a function that the application marks with `agent()`, or an agent that a source reports.
Out go an `invoke_agent` span with the run's totals and symptoms, and the agent and task metrics.

Read `agent.py` first, which holds the public `agent()`. An agent then goes through these stages:

1. `AgentSpan` (`agent_span.py`) finds the parent, creates the `RunState` and starts the span.
2. The span's `context` is made current, so the model calls and tool calls inside count for this run.
3. `AgentSpan.end` ends the steps that wait for the run, and writes the totals.

`returned_streams.py` delays the end while a stream that the agent returned is still being read.
`pausing.py` saves a run when it pauses, and restores the run when it is resumed.
"""
