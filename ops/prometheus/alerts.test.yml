# promtool test rules ops/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy worker that restarts, and works off a short backlog, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="icsl",instance="a"}', values: 1x9 0 0 1x60}
      - {series: 'process_start_time_seconds{job="icsl",instance="a"}', values: 0x9 _ _ 700x60}
      - {series: 'icsl_ready{job="icsl",instance="a"}', values: 1x9 stale _ 0 0 1x58}
      - {series: 'icsl_routing{job="icsl",instance="a"}', values: 1x9 stale _ 1x60}
      - {series: 'icsl_duty_silent_seconds{job="icsl",instance="a",duty="router"}', values: 60x72}
      - {series: 'icsl_setbacks_total{job="icsl",instance="a",duty="router"}', values: 0x19 3x52}
      - {series: 'icsl_lag_seconds{job="icsl",instance="a"}', values: 0x13 400x5 0x52}
      - {series: 'icsl_unrouted{job="icsl",instance="a"}', values: 0x11 900000x3 50x56}
      - {series: 'icsl_predictions_total{job="icsl",instance="a",status="ok"}', values: 0+1000x72}
      - {series: 'icsl_predictions_total{job="icsl",instance="a",status="fallback"}', values: 0x29 9x42}
      - {series: 'icsl_dead_letters_total{job="icsl",instance="a"}', values: 0+5x72}
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="error_rise",state="firing"}', values: 0x72}
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="error_rise",state="resolved"}', values: 0x19 1x52}
      - {series: 'icsl_stream_accuracy{job="icsl",instance="a",stream="young"}', values: 0.1x72}
      - {series: 'icsl_stream_baseline_accuracy{job="icsl",instance="a",stream="young"}', values: 0.9x72}
      - {series: 'icsl_stream_labels_seen{job="icsl",instance="a",stream="young"}', values: 150x72}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 72m, exp_samples: []}

  - name: the only worker is down
    interval: 1m
    input_series:
      - {series: 'up{job="icsl",instance="a"}', values: 0x10}
      - {series: 'up{job="other",instance="b"}', values: 0x10}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="IcslNoWorker"}', value: 1}
          - {labels: '{alertname="IcslWorkerDown",instance="a"}', value: 1}

  - name: the router cannot write
    interval: 1m
    input_series:
      - {series: 'icsl_ready{job="icsl",instance="a"}', values: 0x20}
      - {series: 'icsl_routing{job="icsl",instance="a"}', values: 1x20}
      - {series: 'icsl_ready{job="icsl",instance="b"}', values: 1x20}
      - {series: 'icsl_routing{job="icsl",instance="b"}', values: 0x20}
      - {series: 'icsl_setbacks_total{job="icsl",instance="a",duty="router"}', values: 0+2x20}
      - {series: 'icsl_unrouted{job="icsl",instance="a"}', values: 0+60000x20}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="IcslNotRouting"}', value: 1}
          - {labels: '{alertname="IcslWorkerNotReady",instance="a"}', value: 1}
          - {labels: '{alertname="IcslStartingOver",instance="a"}', value: 1}
          - {labels: '{alertname="IcslRoutingBehind",instance="a"}', value: 1}

  - name: learning hangs
    interval: 1m
    input_series:
      - {series: 'icsl_duty_silent_seconds{job="icsl",instance="a",duty="learning"}', values: 0+60x20}
      - {series: 'icsl_lag_seconds{job="icsl",instance="a"}', values: 0+60x20}
    alert_rule_test:
      - alertname: IcslWorkerStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: icsl, instance: a, duty: learning}
            exp_annotations: {summary: The learning duty of a shows no sign of life}
      - alertname: IcslLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: icsl, instance: a}
            exp_annotations: {summary: a is 20m 0s behind}

  - name: one deployment falls back, and in another every record is refused
    interval: 1m
    input_series:
      - {series: 'icsl_ready{job="icsl",instance="a"}', values: 1x20}
      - {series: 'icsl_predictions_total{job="icsl",instance="a",status="fallback"}', values: 0+9x20}
      - {series: 'icsl_predictions_total{job="icsl-2",instance="b",status="ok"}', values: 0x20}
      - {series: 'icsl_dead_letters_total{job="icsl-2",instance="b"}', values: 0+9x20}
    promql_expr_test:
      - expr: sum by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="IcslFallingBack",job="icsl"}', value: 1}
          - {labels: '{alertname="IcslDeadLetters",job="icsl-2"}', value: 1}

  - name: the engine's alerts show for 30 minutes, also one from before the first scrape
    interval: 1m
    input_series:
      - {series: 'icsl_ready{job="icsl",instance="a"}', values: 1x80}
      - {series: 'process_start_time_seconds{job="icsl",instance="a"}', values: 0x80}
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="input_lost",state="firing"}', values: 1x80}
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="error_rise",state="firing"}', values: 0x39 1x40}
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="labels_stalled",state="firing"}', values: 0x39 1x40}
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="feature_drift",state="firing"}', values: 0x39 1x40}
      - {series: 'icsl_stream_accuracy{job="icsl",instance="a",stream="cards"}', values: 0.7x80}
      - {series: 'icsl_stream_baseline_accuracy{job="icsl",instance="a",stream="cards"}', values: 0.8x80}
      - {series: 'icsl_stream_labels_seen{job="icsl",instance="a",stream="cards"}', values: 5000x80}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="IcslInputLost"}', value: 1}
      - expr: sum by (alertname, kind) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="IcslErrorRise",kind="error_rise"}', value: 1}
          - {labels: '{alertname="IcslLabelTrouble",kind="labels_stalled"}', value: 1}
          - {labels: '{alertname="IcslDrift",kind="feature_drift"}', value: 1}
      - expr: sum by (alertname, stream) (ALERTS{alertstate="firing"})
        eval_time: 75m
        exp_samples:
          - {labels: '{alertname="IcslBelowBaseline",stream="cards"}', value: 1}

  - name: settings that stay different fire, and those of a quick rolling change do not
    interval: 1m
    input_series:
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="settings_differ",state="firing"}', values: 0x9 1x14 2x14 3x14 4x14}
      - {series: 'icsl_alerts_total{job="icsl-2",instance="b",kind="settings_differ",state="firing"}', values: 0x9 1x60}
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="ids_reused",state="firing"}', values: 0x39 1x30}
      - {series: 'icsl_alerts_total{job="icsl",instance="a",kind="feature_cap",state="firing"}', values: 0x39 1x30}
    promql_expr_test:
      - expr: count by (alertname, job) (count_over_time(ALERTS{alertstate="firing",kind!=""}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="IcslSettingsDiffer",job="icsl"}', value: 1}
          - {labels: '{alertname="IcslIdsReused",job="icsl"}', value: 1}
          - {labels: '{alertname="IcslFeatureCap",job="icsl"}', value: 1}
