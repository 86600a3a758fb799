# For each rule: a time at which it must be quiet, and one at which it must fire. Then a holiday for all.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: up{job="ringwatch",instance="a"}
        values: 1x10 0x20
    alert_rule_test:
      - { alertname: RingwatchDown, eval_time: 12m }
      - alertname: RingwatchDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: critical }
            exp_annotations:
              summary: Ringwatch is not running, or cannot be scraped. Nothing is being watched.
              runbook: docs/runbook.md#ringwatchdown

  - interval: 1m
    input_series:
      - series: ringwatch_ready{job="ringwatch",instance="a"}
        values: 0x5 1x4 0x20
    alert_rule_test:
      - { alertname: RingwatchNotReady, eval_time: 20m }
      - alertname: RingwatchNotReady
        eval_time: 28m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: critical }
            exp_annotations:
              summary: Ringwatch has not finished starting.
              runbook: docs/runbook.md#ringwatchnotready

  - interval: 1m
    input_series:
      - series: process_start_time_seconds{job="ringwatch",instance="a"}
        values: 1x5 2x5 3x5 4x5
    alert_rule_test:
      - { alertname: RingwatchRestarting, eval_time: 14m }
      - alertname: RingwatchRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: warning }
            exp_annotations:
              summary: Ringwatch has restarted three times or more in half an hour.
              runbook: docs/runbook.md#ringwatchrestarting

  - interval: 1m
    input_series:
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="broker_unreachable",about="source"}
        values: 0x10 1x20
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="other",about="source"}
        values: 1x30
    alert_rule_test:
      - { alertname: RingwatchBrokerUnreachable, eval_time: 9m }
      - alertname: RingwatchBrokerUnreachable
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: critical, condition: broker_unreachable, about: source }
            exp_annotations:
              summary: Ringwatch cannot read from Kafka.
              runbook: docs/runbook.md#ringwatchbrokerunreachable

  - interval: 1m
    input_series:
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="no_data",about="source"}
        values: 0x10 1x20
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="other",about="source"}
        values: 1x30
    alert_rule_test:
      - { alertname: RingwatchNoData, eval_time: 9m }
      - alertname: RingwatchNoData
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: warning, condition: no_data, about: source }
            exp_annotations:
              summary: No usable record has ever arrived (source).
              runbook: docs/runbook.md#ringwatchnodata

  - interval: 1m
    input_series:
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="feed_stalled",about="returns"}
        values: 0x10 1x20
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="other",about="returns"}
        values: 1x30
    alert_rule_test:
      - { alertname: RingwatchFeedStalled, eval_time: 9m }
      - alertname: RingwatchFeedStalled
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: critical, condition: feed_stalled, about: returns }
            exp_annotations:
              summary: The returns feed has stalled.
              runbook: docs/runbook.md#ringwatchfeedstalled

  - interval: 1m
    input_series:
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="coverage_collapsed",about="returns"}
        values: 0x10 1x20
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="other",about="returns"}
        values: 1x30
    alert_rule_test:
      - { alertname: RingwatchCoverageCollapsed, eval_time: 9m }
      - alertname: RingwatchCoverageCollapsed
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: critical, condition: coverage_collapsed, about: returns }
            exp_annotations:
              summary: The returns detector sees far fewer accounts than usual.
              runbook: docs/runbook.md#ringwatchcoveragecollapsed

  - interval: 1m
    input_series:
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="detector_failing",about="holdings"}
        values: 0x10 1x20
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="other",about="holdings"}
        values: 1x30
    alert_rule_test:
      - { alertname: RingwatchDetectorFailing, eval_time: 9m }
      - alertname: RingwatchDetectorFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: critical, condition: detector_failing, about: holdings }
            exp_annotations:
              summary: The holdings detector is failing.
              runbook: docs/runbook.md#ringwatchdetectorfailing

  - interval: 1m
    input_series:
      - series: ringwatch_source_lag_records{job="ringwatch",instance="a",feed="returns"}
        values: 2000+100x60
      - series: ringwatch_source_lag_records{job="ringwatch",instance="a",feed="holdings"}
        values: 900000-1000x60
    alert_rule_test:
      - { alertname: RingwatchFallingBehind, eval_time: 20m }
      - alertname: RingwatchFallingBehind
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: warning, feed: returns }
            exp_annotations:
              summary: Ringwatch is not keeping up with the returns in Kafka.
              runbook: docs/runbook.md#ringwatchfallingbehind

  - interval: 1m
    # Whole bars are few records. One bar may wait for hours for another feed.
    input_series:
      - { series: 'ringwatch_source_lag_bars{job="ringwatch",instance="a",feed="returns"}', values: 37x60 }
      - { series: 'ringwatch_source_lag_seconds{job="ringwatch",instance="a",feed="returns"}', values: 0+60x60 }
      - { series: 'ringwatch_source_lag_bars{job="ringwatch",instance="a",feed="holdings"}', values: 1x60 }
      - { series: 'ringwatch_source_lag_seconds{job="ringwatch",instance="a",feed="holdings"}', values: 0+60x60 }
    alert_rule_test:
      - { alertname: RingwatchFallingBehind, eval_time: 20m }
      - alertname: RingwatchFallingBehind
        eval_time: 50m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: warning, feed: returns }
            exp_annotations:
              summary: Ringwatch is not keeping up with the returns in Kafka.
              runbook: docs/runbook.md#ringwatchfallingbehind

  - interval: 1m
    input_series:
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="late_data",about="trades"}
        values: 0x10 1x20
    alert_rule_test:
      - { alertname: RingwatchLateData, eval_time: 9m }
      - alertname: RingwatchLateData
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: warning, condition: late_data, about: trades }
            exp_annotations:
              summary: Many trades arrive after their bar has closed.
              runbook: docs/runbook.md#ringwatchlatedata

  - interval: 1m
    input_series:
      - series: ringwatch_records_total{job="ringwatch",instance="a",feed="returns",outcome="rejected"}
        values: 0x10 1x20
      - series: ringwatch_records_total{job="ringwatch",instance="a",feed="holdings",outcome="applied"}
        values: 0+50x30
    alert_rule_test:
      - { alertname: RingwatchRejectingRecords, eval_time: 9m }
      - alertname: RingwatchRejectingRecords
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: warning, feed: returns }
            exp_annotations:
              summary: Some records of returns could not be used in the last hour.
              runbook: docs/runbook.md#ringwatchrejectingrecords

  - interval: 1m
    input_series:
      - series: ringwatch_outbox_age_seconds{job="ringwatch",instance="a",sink="kafka"}
        values: 0+60x30
      - series: ringwatch_outbox_age_seconds{job="ringwatch",instance="a",sink="log"}
        values: 0x30
    alert_rule_test:
      - { alertname: RingwatchDeliveryStuck, eval_time: 10m }
      - alertname: RingwatchDeliveryStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: critical, sink: kafka }
            exp_annotations:
              summary: Deliveries to kafka have waited for over ten minutes.
              runbook: docs/runbook.md#ringwatchdeliverystuck

  - interval: 1m
    input_series:
      - series: ringwatch_state_free_bytes{job="ringwatch",instance="a"}
        values: 5000000000x10 900000000x20
      - series: ringwatch_state_size_bytes{job="ringwatch",instance="a"}
        values: 1000000x30
    alert_rule_test:
      - { alertname: RingwatchDiskFilling, eval_time: 12m }
      - alertname: RingwatchDiskFilling
        eval_time: 18m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: warning }
            exp_annotations:
              summary: The state folder's disk is nearly full.
              runbook: docs/runbook.md#ringwatchdiskfilling

  - interval: 1m
    input_series:
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="backup_failing",about="backup"}
        values: 0x10 1x20
      - series: ringwatch_health_condition{job="ringwatch",instance="a",condition="other",about="backup"}
        values: 1x30
    alert_rule_test:
      - { alertname: RingwatchBackupFailing, eval_time: 9m }
      - alertname: RingwatchBackupFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: ringwatch, instance: a, severity: warning, condition: backup_failing, about: backup }
            exp_annotations:
              summary: Scheduled backups are failing.
              runbook: docs/runbook.md#ringwatchbackupfailing

  - name: a target that service discovery has lost
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x10
    alert_rule_test:
      - alertname: RingwatchDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: ringwatch, severity: critical }
            exp_annotations:
              summary: Ringwatch is not running, or cannot be scraped. Nothing is being watched.
              runbook: docs/runbook.md#ringwatchdown

  - name: a holiday
    # Five days with no record, run or alert. The last records were read, and one was rejected, before it.
    interval: 5m
    input_series:
      - { series: 'up{job="ringwatch",instance="a"}', values: 1x1440 }
      - { series: 'process_start_time_seconds{job="ringwatch",instance="a"}', values: 1x1440 }
      - { series: 'ringwatch_ready{job="ringwatch",instance="a"}', values: 1x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="broker_unreachable",about="source"}', values: 0x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="no_data",about="source"}', values: 0x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="no_data",about="trades"}', values: 0x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="feed_stalled",about="returns"}', values: 0x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="feed_stalled",about="trades"}', values: 0x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="coverage_collapsed",about="returns"}', values: 0x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="detector_failing",about="trades"}', values: 0x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="backup_failing",about="backup"}', values: 0x1440 }
      - { series: 'ringwatch_health_condition{job="ringwatch",instance="a",condition="late_data",about="returns"}', values: 0x1440 }
      - { series: 'ringwatch_source_lag_bars{job="ringwatch",instance="a",feed="returns"}', values: 0x1440 }
      - { series: 'ringwatch_source_lag_seconds{job="ringwatch",instance="a",feed="returns"}', values: 0x1440 }
      # A lone record dated far ahead waits for the next one.
      - { series: 'ringwatch_source_lag_records{job="ringwatch",instance="a",feed="returns"}', values: 1x1440 }
      - { series: 'ringwatch_records_total{job="ringwatch",instance="a",feed="trades",outcome="rejected"}', values: 1x1440 }
      - { series: 'ringwatch_outbox_age_seconds{job="ringwatch",instance="a",sink="kafka"}', values: 0x1440 }
      - { series: 'ringwatch_state_size_bytes{job="ringwatch",instance="a"}', values: 200000000x1440 }
      - { series: 'ringwatch_state_free_bytes{job="ringwatch",instance="a"}', values: 9000000000x1440 }
    promql_expr_test:
      # No rule fired, or was about to, at any time.
      - { expr: "count_over_time(ALERTS[5d])", eval_time: 5d, exp_samples: [] }
