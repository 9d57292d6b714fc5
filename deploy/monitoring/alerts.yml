# Expects the scrape job to be named rung. docs/runbook.md has an entry for each alert.
groups:
  - name: rung
    rules:
      - alert: RungDown
        expr: >-
          up{job="rung"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach the node.
      - alert: RungNotReady
        expr: >-
          rung_ready == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The node cannot read or write every shard.
      - alert: RungErrors
        expr: >-
          sum by (job, instance) (rate(rung_http_requests_total{status=~"5..",route!="ready"}[5m])) / sum by (job, instance) (rate(rung_http_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail with 5xx.
      - alert: RungSlow
        expr: >-
          histogram_quantile(0.99, sum by (job, instance, le) (rate(rung_http_request_seconds_bucket{route=~"getMember|getTop|getAround|lookup|count|writeScores.*|rankUpdate|rankList"}[5m]))) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p99 of reads and writes is over 200 ms.
      - alert: RungSlowJournal
        expr: >-
          histogram_quantile(0.99, sum by (job, instance, log, le) (rate(rung_journal_append_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The p99 of a shard's appends is over 100 ms.
      - alert: RungMemoryHigh
        expr: >-
          rung_memory_stored_bytes / rung_memory_stored_limit_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Boards take over 90% of the memory that they may.
      - alert: RungIdsForgottenEarly
        expr: >-
          rung_oldest_id_age_seconds < 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Event ids are forgotten before they are 24 hours old.
      - alert: RungClockOff
        expr: >-
          abs(rung_clock_offset_seconds) > 5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The node's clock is over 5 s from the region's time.
      - alert: RungJournalDamaged
        expr: >-
          rung_journal_damaged > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A node's copy of the journal is damaged, and has not been repaired.
      - alert: RungElections
        expr: >-
          changes(rung_journal_term[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: The journal keeps electing new leaders.
      - alert: RungDiskLow
        expr: >-
          (rung_disk_free_bytes < 2 * 1024 ^ 3 or predict_linear(rung_disk_free_bytes[1h], 4 * 3600) < 0) and on (job, instance) rung_disk_size_bytes > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The disk has under 2 GiB free, or will be full in four hours.
      - alert: RungMoveStuck
        expr: >-
          rung_shards_moving > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A shard has not reached its planned owner.
      - alert: RungStandbyLag
        expr: >-
          rung_standby_lag_messages > 1000 or rung_shards_stale > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A copy is behind its owner, or cannot be confirmed.
      - alert: RungRegionLag
        expr: >-
          rung_peer_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Another region's scores are over 30 s old here.
      - alert: RungBoardConflict
        expr: >-
          rung_board_conflicts > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A global board is not merged with a peer.
      - alert: RungKafkaLag
        expr: >-
          rung_kafka_lag_messages > 100000 or rung_kafka_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Kafka has a backlog, or does not answer.
      - alert: RungDeadLetters
        expr: >-
          increase(rung_kafka_dead_letters_total[10m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Events from Kafka are being refused.
      - alert: RungDutyFailing
        expr: >-
          increase(rung_duty_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Background work keeps failing.
      - alert: RungHistoryGap
        expr: >-
          increase(rung_history_gaps_total[1d]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Events were trimmed before the history database had them.
      - alert: RungCheckpointsFailing
        expr: >-
          increase(rung_upkeep_failures_total[10m]) > 0 or rung_damaged_checkpoints > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Checkpoints fail, or one was damaged.
      - alert: RungReconciliationFailed
        expr: >-
          rung_reconcile_faults > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The last reconciliation found a fault.
      - alert: RungBackupOld
        expr: >-
          rung_backup_age_seconds > 2 * rung_backup_every_seconds
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The last good scheduled backup is over two intervals old.
      - alert: RungScoreJump
        expr: >-
          sum by (job) (rate(rung_score_change_total[5m])) > 10 * sum by (job) (rate(rung_score_change_total[1h] offset 10m)) and sum by (job) (rate(rung_score_change_total[1h] offset 10m)) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Scores are moving ten times as fast as in the last hour.
