name: taskspan
description: Spans, events and metrics of agents on the anthropic SDK.
# An identifier only: the name is reserved and nothing is served there.
schema_url: https://taskspan.invalid/schemas/0.3.0
