groups:
  - name: taskspan
    rules:
      # How much each counter grew in 15 minutes: its value now less its value then, or all of it if it is new.
      # increase() would not do. It ignores a series' first value, which is all that a one-shot process reports.
      # Looking back a day for "then" keeps a gap in scraping from making an old series look new.
      - record: agent:taskspan_symptoms:increase15m
        expr: |
          sum by (job, gen_ai_agent_name, taskspan_symptom_name) (
            last_over_time(taskspan_symptoms_total[15m])
              - last_over_time(taskspan_symptoms_total[1d] offset 15m) >= 0
            or last_over_time(taskspan_symptoms_total[15m])
          )
      - record: tool:taskspan_tool_calls:increase15m
        expr: |
          sum by (job, gen_ai_tool_name, taskspan_tool_outcome) (
            last_over_time(taskspan_tool_calls_total[15m])
              - last_over_time(taskspan_tool_calls_total[1d] offset 15m) >= 0
            or last_over_time(taskspan_tool_calls_total[15m])
          )
      - record: agent:taskspan_task_cost_sum:increase15m
        expr: |
          sum by (job, gen_ai_agent_name) (
            last_over_time(taskspan_task_cost_sum[15m])
              - last_over_time(taskspan_task_cost_sum[1d] offset 15m) >= 0
            or last_over_time(taskspan_task_cost_sum[15m])
          )
      - record: agent:taskspan_task_cost_count:increase15m
        expr: |
          sum by (job, gen_ai_agent_name) (
            last_over_time(taskspan_task_cost_count[15m])
              - last_over_time(taskspan_task_cost_count[1d] offset 15m) >= 0
            or last_over_time(taskspan_task_cost_count[15m])
          )
      - record: job:gen_ai_client_token_usage_sum:input_increase15m
        expr: |
          sum by (job) (
            last_over_time(gen_ai_client_token_usage_sum{gen_ai_token_type="input"}[15m])
              - last_over_time(gen_ai_client_token_usage_sum{gen_ai_token_type="input"}[1d] offset 15m) >= 0
            or last_over_time(gen_ai_client_token_usage_sum{gen_ai_token_type="input"}[15m])
          )
      - record: job:taskspan_cache_tokens:read_increase15m
        expr: |
          sum by (job) (
            last_over_time(taskspan_cache_tokens_total{taskspan_cache_type="read"}[15m])
              - last_over_time(taskspan_cache_tokens_total{taskspan_cache_type="read"}[1d] offset 15m) >= 0
            or last_over_time(taskspan_cache_tokens_total{taskspan_cache_type="read"}[15m])
          )
      - record: reason:taskspan_export_dropped:increase15m
        expr: |
          sum by (job, taskspan_drop_reason) (
            last_over_time(taskspan_export_dropped_total[15m])
              - last_over_time(taskspan_export_dropped_total[1d] offset 15m) >= 0
            or last_over_time(taskspan_export_dropped_total[15m])
          )
      - record: exporter:otelcol_exporter_send_failed_spans:increase15m
        expr: |
          sum by (job, exporter) (
            last_over_time(otelcol_exporter_send_failed_spans[15m])
              - last_over_time(otelcol_exporter_send_failed_spans[1d] offset 15m) >= 0
            or last_over_time(otelcol_exporter_send_failed_spans[15m])
          )

      # An action ends with a command to paste. Replace http://localhost:16686 with your Jaeger or Tempo.
      # reReplaceAll takes the namespace off a job such as shop/bot, and any quote that would end the shell's word.
      - alert: TaskspanTurnLimit
        expr: agent:taskspan_symptoms:increase15m{taskspan_symptom_name="turn_limit"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: an agent ran out of turns ({{ $value }} in 15 minutes)"
          action: >-
            If the last turns make progress, raise max_turns; if not, fix the tool or prompt that they circle.
            List the tasks with:
            taskspan list --from http://localhost:16686 --since 1h --symptom turn_limit
            --service '{{ reReplaceAll "^[^/]*/|'" "" $labels.job }}'
      - alert: TaskspanMaxTokens
        expr: agent:taskspan_symptoms:increase15m{taskspan_symptom_name="max_tokens"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a response was cut by max_tokens ({{ $value }} in 15 minutes)"
          action: >-
            Raise max_tokens on the call that was cut, or ask for less.
            List the tasks with:
            taskspan list --from http://localhost:16686 --since 1h --symptom max_tokens
            --service '{{ reReplaceAll "^[^/]*/|'" "" $labels.job }}'
      - alert: TaskspanToolLoop
        expr: agent:taskspan_symptoms:increase15m{taskspan_symptom_name="tool_loop"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: an agent repeats one tool call ({{ $value }} in 15 minutes)"
          action: >-
            Read the repeated call's result: it should tell the model what to do next.
            List the tasks with:
            taskspan list --from http://localhost:16686 --since 1h --symptom tool_loop
            --service '{{ reReplaceAll "^[^/]*/|'" "" $labels.job }}'
      - alert: TaskspanRepeatedFailure
        expr: agent:taskspan_symptoms:increase15m{taskspan_symptom_name="repeated_failure"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: an agent retries a tool call that keeps failing ({{ $value }} in 15 minutes)"
          action: >-
            Read the tool's error: mend the tool, or have the error tell the model what to try instead.
            List the tasks with:
            taskspan list --from http://localhost:16686 --since 1h --symptom repeated_failure
            --service '{{ reReplaceAll "^[^/]*/|'" "" $labels.job }}'
      - alert: TaskspanToolErrorRate
        expr: |
          sum by (job, gen_ai_tool_name) (tool:taskspan_tool_calls:increase15m{taskspan_tool_outcome="error"})
            / (sum by (job, gen_ai_tool_name) (tool:taskspan_tool_calls:increase15m) >= 10)
            > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of {{ $labels.gen_ai_tool_name }} calls fail"
          action: >-
            The error type tells a broken dependency from bad arguments.
            List the tasks with:
            taskspan list --from http://localhost:16686 --since 1h --error
            --service '{{ reReplaceAll "^[^/]*/|'" "" $labels.job }}'
      - alert: TaskspanCostPerTask
        expr: agent:taskspan_task_cost_sum:increase15m / (agent:taskspan_task_cost_count:increase15m > 0) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }}: a task of {{ $labels.gen_ai_agent_name }} costs ${{ printf "%.2f" $value }} on average'
          action: >-
            See where the money goes with taskspan cost, and compare a costly task with an earlier one with taskspan diff.
            List the tasks with:
            taskspan list --from http://localhost:16686 --since 1h --sort cost
            --agent '{{ reReplaceAll "'" "" $labels.gen_ai_agent_name }}'
            --service '{{ reReplaceAll "^[^/]*/|'" "" $labels.job }}'
      - alert: TaskspanCostPerTaskJump
        # Over twice the past day's mean. A new agent has no past, and is silent.
        expr: |
          agent:taskspan_task_cost_sum:increase15m / (agent:taskspan_task_cost_count:increase15m >= 10)
            / (
              sum_over_time(agent:taskspan_task_cost_sum:increase15m[1d] offset 15m)
                / sum_over_time(agent:taskspan_task_cost_count:increase15m[1d] offset 15m)
                > 0
            )
            > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.job }}: a task of {{ $labels.gen_ai_agent_name }} costs {{ printf "%.1f" $value }} times
            what it did in the past day
          action: >-
            See what a release or a prompt changed, using taskspan cost --by release or --by version.
            List the tasks with:
            taskspan list --from http://localhost:16686 --since 1h --sort cost
            --agent '{{ reReplaceAll "'" "" $labels.gen_ai_agent_name }}'
            --service '{{ reReplaceAll "^[^/]*/|'" "" $labels.job }}'
      - alert: TaskspanCacheHitRateFalling
        # Under half of the past day's rate, where that was over 20%. A service that never reads the cache is silent.
        expr: |
          (job:taskspan_cache_tokens:read_increase15m or 0 * job:gen_ai_client_token_usage_sum:input_increase15m)
            / (job:gen_ai_client_token_usage_sum:input_increase15m >= 100000)
          < 0.5 * (
            sum_over_time(job:taskspan_cache_tokens:read_increase15m[1d] offset 15m)
              / sum_over_time(job:gen_ai_client_token_usage_sum:input_increase15m[1d] offset 15m)
              > 0.2
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the cache hit rate fell to {{ $value | humanizePercentage }}"
          action: >-
            The cache_break symptom names the cause.
            If no task has it, see whether taskspan.prompt.hash now differs from task to task.
            List the tasks with:
            taskspan list --from http://localhost:16686 --since 1h --symptom cache_break
            --service '{{ reReplaceAll "^[^/]*/|'" "" $labels.job }}'
      - alert: TaskspanSpansDropped
        expr: reason:taskspan_export_dropped:increase15m > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value }} spans were dropped ({{ $labels.taskspan_drop_reason }})"
          action: Run taskspan doctor where the service runs. It shows the spool's backlog and tests the endpoint.
      - alert: TaskspanCollectorSpansDropped
        expr: exporter:otelcol_exporter_send_failed_spans:increase15m > 0
        labels: {severity: warning}
        annotations:
          summary: "The Collector could not deliver {{ $value }} spans through {{ $labels.exporter }}"
          action: Read the Collector's log for the back end's reason, which is usually one of its size limits.
