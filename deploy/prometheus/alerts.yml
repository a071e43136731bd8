# A service is one job, whose name begins with streamclust. Its instances are added up.
groups:
  - name: streamclust-service
    rules:
      - alert: StreamclustDown
        # The first half sees one service of several; the second sees that no target is left.
        expr: max by (job) (up{job=~"streamclust.*"}) == 0 or absent(up{job=~"streamclust.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance answers.
          description: Events wait in Kafka meanwhile. The last line of the log names the cause.

      - alert: StreamclustLeaderless
        expr: max by (job) (streamclust_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No instance reclusters.
          description: The group is not settling, the broker is away, or no event has ever come.

      - alert: StreamclustCheckpointsStalled
        expr: |
          increase(streamclust_events_consumed_total[10m]) > 0
          and increase(streamclust_checkpoint_duration_seconds_count[10m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An instance reads events but commits nothing.
          description: No final assignment leaves {{ $labels.instance }}. Its log says why.

      - alert: StreamclustCheckpointsFailing
        expr: sum by (job) (increase(streamclust_checkpoint_failures_total[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Partitions keep going back to their last checkpoint.
          description: Nothing is lost, but work is redone. Look at the broker and at rebalances.

      - alert: StreamclustFallingBehind
        expr: |
          sum by (job) (streamclust_consumer_lag_records)
          > sum by (job) (increase(streamclust_records_consumed_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backlog would take over five minutes to read.
          description: Add instances, up to one a partition, before retention reaches the backlog.

      - alert: StreamclustAtCapacity
        expr: sum by (job) (increase(streamclust_sequences_closed_total{reason="capacity"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Sequences are closed early to bound memory.
          description: Raise max_open and max_open_events, or shorten the gap.

  - name: streamclust-feed
    rules:
      - alert: StreamclustFeedStalled
        expr: time() - max by (job) (streamclust_last_event_timestamp_seconds) > 300
        for: 5m # also the grace of a new process, whose timestamp is 0
        labels: {severity: warning}
        annotations:
          summary: No event is coming in.
          description: The producers have stopped or the broker is away. /readyz tells which.

      - alert: StreamclustRecordsLost
        # Not an increase: the loss is counted at start-up, often before the first scrape.
        expr: sum by (job) (streamclust_records_lost_total) > 0
        labels: {severity: critical}
        annotations:
          summary: Retention deleted records before they were read.
          description: "{{ $value }} are missing. Restart without accept_loss to clear this alert."

      - alert: StreamclustRecordsUnusable
        # The reasons left out are the service's own filters, and tombstones.
        expr: |
          sum by (job, reason) (rate(streamclust_records_skipped_total{
            reason!~"filtered|dropped|blank|null|duplicate|too_short"}[5m]))
          / on (job) group_left sum by (job) (rate(streamclust_records_consumed_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Many records cannot be used.
          description: "{{ $value | humanizePercentage }} are skipped as {{ $labels.reason }}."

      - alert: StreamclustEventsLate
        expr: |
          sum by (job) (rate(streamclust_events_late_total[5m]))
          / sum by (job) (rate(streamclust_events_consumed_total[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Many events come after their sequence has closed.
          description: They came after their sequences had closed. Check the producers' delays and clocks.

  - name: streamclust-model
    rules:
      - alert: StreamclustLearningFails
        expr: sum by (job) (increase(streamclust_learning_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A recluster or refresh failed.
          description: The old model stays in use. The leader's log has the error.

      - alert: StreamclustDriftPersists
        expr: max by (job) (streamclust_drift_score and streamclust_leader == 1) >= 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Behaviour has moved away from the model.
          description: A recluster should have followed it. Is the model frozen?

      - alert: StreamclustManyOutliers
        expr: |
          sum by (job) (rate(streamclust_outliers_total[15m]))
          / sum by (job) (rate(streamclust_sequences_closed_total[15m])) > 0.2
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Many sequences fit no cluster.
          description: "{{ $value | humanizePercentage }} are outliers. Look for new items or bots."
