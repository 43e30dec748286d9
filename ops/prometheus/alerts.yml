# docs/operations/runbook.md has an entry for each alert. A job is a deployment.
groups:
  - name: icsl-workers
    rules:
      - alert: IcslNoWorker
        expr: absent(icsl_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is scraped at all

      - alert: IcslWorkerDown
        expr: up{job=~"icsl.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: IcslNotRouting
        expr: sum by (job) (icsl_routing * icsl_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker that is ready routes the input

      - alert: IcslWorkerNotReady
        expr: icsl_ready == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not been ready for 15 minutes"

      - alert: IcslWorkerStuck
        expr: icsl_duty_silent_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.duty }} duty of {{ $labels.instance }} shows no sign of life"

      - alert: IcslStartingOver
        expr: increase(icsl_setbacks_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.duty }} duty of {{ $labels.instance }} keeps starting over"

      - alert: IcslLagging
        expr: icsl_lag_seconds > 300
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind"

      - alert: IcslRoutingBehind
        expr: icsl_unrouted > 100000
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize }} input records wait to be routed"

      - alert: IcslFallingBack
        expr: sum by (job) (rate(icsl_predictions_total{status="fallback"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A simpler model is standing in

      - alert: IcslDeadLetters
        expr: >-
          sum by (job) (rate(icsl_dead_letters_total[5m]))
          > 0.01 * sum by (job) (rate(icsl_predictions_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: There is more than one dead letter for every 100 predictions

  - name: icsl-streams
    rules:
      # A worker can raise an alert before its first scrape, which `increase` would not see.
      - record: job_kind:icsl_alerts:raised30m
        expr: |-
          sum by (job, kind) (
            (
              icsl_alerts_total{state="firing"}
              and on (job, instance) time() - process_start_time_seconds < 1800
            ) > 0
            or increase(icsl_alerts_total{state="firing"}[30m]) > 0
          )

      - alert: IcslInputLost
        expr: job_kind:icsl_alerts:raised30m{kind="input_lost"}
        labels: {severity: critical}
        annotations:
          summary: Some records will never be read; `icsl status` says which, and why

      # The alert repeats every 15 minutes, so a quicker rolling change does not fire this.
      - alert: IcslSettingsDiffer
        expr: job_kind:icsl_alerts:raised30m{kind="settings_differ"}
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: Workers run with different settings; `icsl status` says which

      - alert: IcslIdsReused
        expr: job_kind:icsl_alerts:raised30m{kind="ids_reused"}
        labels: {severity: warning}
        annotations:
          summary: Ids are coming again with other features; `icsl status` says in which stream

      - alert: IcslFeatureCap
        expr: job_kind:icsl_alerts:raised30m{kind="feature_cap"}
        labels: {severity: warning}
        annotations:
          summary: A stream is at max_features; `icsl status` says which

      - alert: IcslErrorRise
        expr: job_kind:icsl_alerts:raised30m{kind="error_rise"}
        labels: {severity: warning}
        annotations:
          summary: A stream's errors have risen; `icsl status` says which

      - alert: IcslLabelTrouble
        expr: job_kind:icsl_alerts:raised30m{kind=~"labels_stalled|labels_late|waiting_cap"}
        labels: {severity: warning}
        annotations:
          summary: "A stream has raised {{ $labels.kind }}; `icsl status` says which"

      - alert: IcslDrift
        expr: job_kind:icsl_alerts:raised30m{kind=~"feature_drift|schema_change|class_shift|new_class"}
        labels: {severity: info}
        annotations:
          summary: "A stream has raised {{ $labels.kind }}; `icsl status` says which"

      - alert: IcslBelowBaseline
        expr: >-
          max by (job, stream) (icsl_stream_baseline_accuracy - icsl_stream_accuracy
          and icsl_stream_labels_seen > 2000) > 0.05
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Repeating the last label beats the model on {{ $labels.stream }}"
