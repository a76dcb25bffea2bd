# Lines to merge into a Collector that you already run. Then add `redaction/taskspan` to the processors of your
# traces pipeline, and `transform/started` to those of your metrics pipeline.
processors:
  # A second line behind taskspan's own masking. No key pattern is a bare "token": that would erase the token counts.
  # The leading backslashes take a JSON escape such as \n along with the match, so that the JSON stays valid.
  redaction/taskspan:
    allow_all_keys: true
    summary: silent
    # Tasks are found by these, so they stay as the service gave them.
    ignored_keys: [taskspan.task.id, gen_ai.conversation.id, user.id]
    ignored_key_patterns: ['^taskspan[.]label[.]']
    blocked_key_patterns:
      - '(?i)password|secret|authorization|cookie|api[._-]?key|(access|refresh|auth)[._-]?token'
    blocked_values:
      - '\\*[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}'
      - '(\\+[nrt]|\b)[0-9]{4}([ -][0-9]{4}){3}\b'
      - '(\\+[nrt]|\b)(sk-[A-Za-z0-9_-]{20,}|AKIA[A-Z0-9]{16}|Bearer [A-Za-z0-9._~+/=-]{20,})'
  # Each process counts from zero. With its start time as a label, no process or restart overwrites another's counts.
  transform/started:
    error_mode: ignore
    metric_statements:
      - context: datapoint
        statements:
          - >-
            set(datapoint.attributes["started"], datapoint.start_time_unix_nano)
            where IsMatch(metric.name, "^(taskspan|gen_ai)[.]")
            and metric.aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE
