# promtool test rules deploy/prometheus/alerts.test.yml
# In each test the job `ill` has the fault, and `well` has something like it that must not fire.
rule_files: [alerts.yml]

tests:
  - name: one instance of two may be down, but not all
    interval: 1m
    input_series:
      - {series: 'up{job="streamclust-ill", instance="a"}', values: 1 0x9}
      - {series: 'up{job="streamclust-well", instance="a"}', values: 0x10}
      - {series: 'up{job="streamclust-well", instance="b"}', values: 1x10}
      - {series: 'up{job="another"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 2m
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="StreamclustDown", job="streamclust-ill"}', value: 1}]

  - name: no target is left
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="StreamclustDown"}', value: 1}]

  - name: a failover is not a missing leader
    interval: 1m
    input_series:
      - &up {series: 'up{job="streamclust"}', values: 1x60}
      - {series: 'streamclust_leader{job="ill", instance="a"}', values: 0x10}
      - {series: 'streamclust_leader{job="well", instance="a"}', values: 1 0x9}
      - {series: 'streamclust_leader{job="well", instance="b"}', values: 0x7 1x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="StreamclustLeaderless", job="ill"}', value: 1}]
      - expr: *firing
        eval_time: 4m

  - name: an idle instance need not checkpoint, and a busy one must
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_events_consumed_total{job="ill", instance="a"}', values: 0+9x20}
      - {series: 'streamclust_events_consumed_total{job="well", instance="a"}', values: 9x20}
      - {series: 'streamclust_events_consumed_total{job="well", instance="b"}', values: 0+9x20}
      - series: 'streamclust_checkpoint_duration_seconds_count{job="ill", instance="a"}'
        values: 0+1x3 3x16
      - series: 'streamclust_checkpoint_duration_seconds_count{job="well", instance="a"}'
        values: 3x20
      - series: 'streamclust_checkpoint_duration_seconds_count{job="well", instance="b"}'
        values: 0+1x20
    alert_rule_test:
      - alertname: StreamclustCheckpointsStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: ill, instance: a}
            exp_annotations:
              summary: An instance reads events but commits nothing.
              description: No final assignment leaves a. Its log says why.

  - name: one burst of failed checkpoints is a rebalance
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_checkpoint_failures_total{job="ill"}', values: 0+1x25}
      - {series: 'streamclust_checkpoint_failures_total{job="well"}', values: 0x19 50x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="StreamclustCheckpointsFailing", job="ill"}', value: 1}]

  - name: lag adds up, and is judged by the speed of reading
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_consumer_lag_records{job="ill", partition="0"}', values: 300x20}
      - {series: 'streamclust_consumer_lag_records{job="ill", partition="1"}', values: 300x20}
      - {series: 'streamclust_records_consumed_total{job="ill"}', values: 0+100x20}
      - {series: 'streamclust_consumer_lag_records{job="well", partition="0"}', values: 9000x20}
      - {series: 'streamclust_records_consumed_total{job="well"}', values: 0+9000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StreamclustFallingBehind", job="ill"}', value: 1}]

  - name: only closing for room is a fault
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_sequences_closed_total{job="ill", reason="capacity"}', values: 0 0 1}
      - {series: 'streamclust_sequences_closed_total{job="well", reason="gap"}', values: 0+9x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="StreamclustAtCapacity", job="ill"}', value: 1}]

  - name: a spare instance or a restart is not a stalled feed
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_last_event_timestamp_seconds{job="ill"}', values: 60x15}
      - {series: 'streamclust_last_event_timestamp_seconds{job="well", instance="a"}', values: 0x15}
      - series: 'streamclust_last_event_timestamp_seconds{job="well", instance="b"}'
        values: 0+60x12 0x2
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StreamclustFeedStalled", job="ill"}', value: 1}]

  - name: a loss from before the first scrape is seen
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_records_lost_total{job="ill"}', values: 42x2}
      - {series: 'streamclust_records_lost_total{job="well"}', values: 0x2}
    alert_rule_test:
      - alertname: StreamclustRecordsLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: ill}
            exp_annotations:
              summary: Retention deleted records before they were read.
              description: 42 are missing. Restart without accept_loss to clear this alert.

  - name: filtering is not a fault
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_records_consumed_total{job="ill"}', values: 0+100x15}
      - {series: 'streamclust_records_skipped_total{job="ill", reason="bad_time"}', values: 0+10x15}
      - {series: 'streamclust_records_consumed_total{job="well"}', values: 0+100x15}
      - {series: 'streamclust_records_skipped_total{job="well", reason="bad_time"}', values: 0+4x15}
      - {series: 'streamclust_records_skipped_total{job="well", reason="filtered"}', values: 0+90x15}
    alert_rule_test:
      - alertname: StreamclustRecordsUnusable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: ill, reason: bad_time}
            exp_annotations:
              summary: Many records cannot be used.
              description: 10% are skipped as bad_time.

  - name: a few events may be late
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_events_consumed_total{job="ill"}', values: 0+100x20}
      - {series: 'streamclust_events_late_total{job="ill"}', values: 0+6x20}
      - {series: 'streamclust_events_consumed_total{job="well"}', values: 0+100x20}
      - {series: 'streamclust_events_late_total{job="well"}', values: 0+4x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StreamclustEventsLate", job="ill"}', value: 1}]

  - name: an old failure to learn is forgotten
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_learning_failures_total{job="ill"}', values: 0x18 1 1}
      - {series: 'streamclust_learning_failures_total{job="well"}', values: 0 1x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="StreamclustLearningFails", job="ill"}', value: 1}]

  - name: only the leader's drift counts
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_leader{job="ill", instance="a"}', values: 1x35}
      - {series: 'streamclust_drift_score{job="ill", instance="a"}', values: 0.3x35}
      - {series: 'streamclust_leader{job="well", instance="a"}', values: 1x35}
      - {series: 'streamclust_drift_score{job="well", instance="a"}', values: 0.1x35}
      - {series: 'streamclust_leader{job="well", instance="b"}', values: 0x35}
      - {series: 'streamclust_drift_score{job="well", instance="b"}', values: 0.9x35}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="StreamclustDriftPersists", job="ill"}', value: 1}]

  - name: outliers are a share of all that closed
    interval: 1m
    input_series:
      - *up
      - {series: 'streamclust_outliers_total{job="ill"}', values: 0+30x35}
      - {series: 'streamclust_sequences_closed_total{job="ill", reason="gap"}', values: 0+100x35}
      - {series: 'streamclust_outliers_total{job="well"}', values: 0+30x35}
      - {series: 'streamclust_sequences_closed_total{job="well", reason="gap"}', values: 0+100x35}
      - {series: 'streamclust_sequences_closed_total{job="well", reason="idle"}', values: 0+100x35}
    alert_rule_test:
      - alertname: StreamclustManyOutliers
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: info, job: ill}
            exp_annotations:
              summary: Many sequences fit no cluster.
              description: 30% are outliers. Look for new items or bots.
