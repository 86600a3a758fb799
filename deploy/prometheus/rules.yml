# Each rule has an entry in docs/runbook.md. Test with: promtool test rules rules.test.yml
groups:
  - name: ringwatch
    rules:
      - alert: RingwatchDown
        expr: up{job="ringwatch"} == 0 or absent(up{job="ringwatch"})
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Ringwatch is not running, or cannot be scraped. Nothing is being watched.
          runbook: docs/runbook.md#ringwatchdown

      - alert: RingwatchNotReady
        expr: ringwatch_ready == 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: Ringwatch has not finished starting.
          runbook: docs/runbook.md#ringwatchnotready

      - alert: RingwatchRestarting
        expr: changes(process_start_time_seconds{job="ringwatch"}[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: Ringwatch has restarted three times or more in half an hour.
          runbook: docs/runbook.md#ringwatchrestarting

      - alert: RingwatchBrokerUnreachable
        expr: ringwatch_health_condition{condition="broker_unreachable"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Ringwatch cannot read from Kafka.
          runbook: docs/runbook.md#ringwatchbrokerunreachable

      - alert: RingwatchNoData
        expr: ringwatch_health_condition{condition="no_data"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: No usable record has ever arrived ({{ $labels.about }}).
          runbook: docs/runbook.md#ringwatchnodata

      - alert: RingwatchFeedStalled
        expr: ringwatch_health_condition{condition="feed_stalled"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.about }} feed has stalled.
          runbook: docs/runbook.md#ringwatchfeedstalled

      - alert: RingwatchCoverageCollapsed
        expr: ringwatch_health_condition{condition="coverage_collapsed"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.about }} detector sees far fewer accounts than usual.
          runbook: docs/runbook.md#ringwatchcoveragecollapsed

      - alert: RingwatchDetectorFailing
        expr: ringwatch_health_condition{condition="detector_failing"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.about }} detector is failing.
          runbook: docs/runbook.md#ringwatchdetectorfailing

      - alert: RingwatchFallingBehind
        expr: >-
          (ringwatch_source_lag_bars > 1 and ringwatch_source_lag_seconds > 300)
          or (ringwatch_source_lag_records > 1000 and deriv(ringwatch_source_lag_records[15m]) >= 0)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Ringwatch is not keeping up with the {{ $labels.feed }} in Kafka.
          runbook: docs/runbook.md#ringwatchfallingbehind

      - alert: RingwatchLateData
        expr: ringwatch_health_condition{condition="late_data"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Many {{ $labels.about }} arrive after their bar has closed.
          runbook: docs/runbook.md#ringwatchlatedata

      - alert: RingwatchRejectingRecords
        expr: sum without (outcome) (increase(ringwatch_records_total{outcome="rejected"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: Some records of {{ $labels.feed }} could not be used in the last hour.
          runbook: docs/runbook.md#ringwatchrejectingrecords

      - alert: RingwatchDeliveryStuck
        expr: ringwatch_outbox_age_seconds > 600
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Deliveries to {{ $labels.sink }} have waited for over ten minutes.
          runbook: docs/runbook.md#ringwatchdeliverystuck

      - alert: RingwatchDiskFilling
        expr: ringwatch_state_free_bytes < clamp_min(ringwatch_state_size_bytes / 2, 1e9)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The state folder's disk is nearly full.
          runbook: docs/runbook.md#ringwatchdiskfilling

      - alert: RingwatchBackupFailing
        expr: ringwatch_health_condition{condition="backup_failing"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Scheduled backups are failing.
          runbook: docs/runbook.md#ringwatchbackupfailing
