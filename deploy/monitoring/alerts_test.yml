# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="n1",job="rung"}', values: '1x30 0x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungDown}
      - eval_time: 90m
        alertname: RungDown
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: critical}
            exp_annotations: {summary: "Prometheus cannot reach the node."}
  - interval: 1m
    input_series:
      - {series: 'rung_ready{instance="n1",job="rung"}', values: '1x30 0x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungNotReady}
      - eval_time: 90m
        alertname: RungNotReady
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: critical}
            exp_annotations: {summary: "The node cannot read or write every shard."}
  - interval: 1m
    input_series:
      - {series: 'rung_http_requests_total{instance="n1",job="rung",route="getTop",status="200"}', values: '0+1000x90'}
      - {series: 'rung_http_requests_total{instance="n1",job="rung",route="getTop",status="503"}', values: '0x30 0+100x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungErrors}
      - eval_time: 90m
        alertname: RungErrors
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: critical}
            exp_annotations: {summary: "Over 1% of requests fail with 5xx."}
  - interval: 1m
    input_series:
      - {series: 'rung_http_request_seconds_bucket{instance="n1",job="rung",route="getTop",le="0.1"}', values: '0+100x30 3000x60'}
      - {series: 'rung_http_request_seconds_bucket{instance="n1",job="rung",route="getTop",le="1"}', values: '0+100x91'}
      - {series: 'rung_http_request_seconds_bucket{instance="n1",job="rung",route="getTop",le="+Inf"}', values: '0+100x91'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungSlow}
      - eval_time: 90m
        alertname: RungSlow
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "The p99 of reads and writes is over 200 ms."}
  - interval: 1m
    input_series:
      - {series: 'rung_journal_append_seconds_bucket{instance="n1",job="rung",log="shard-0",le="0.01"}', values: '0+100x30 3000x60'}
      - {series: 'rung_journal_append_seconds_bucket{instance="n1",job="rung",log="shard-0",le="1"}', values: '0+100x91'}
      - {series: 'rung_journal_append_seconds_bucket{instance="n1",job="rung",log="shard-0",le="+Inf"}', values: '0+100x91'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungSlowJournal}
      - eval_time: 90m
        alertname: RungSlowJournal
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, log: shard-0, severity: warning}
            exp_annotations: {summary: "The p99 of a shard's appends is over 100 ms."}
  - interval: 1m
    input_series:
      - {series: 'rung_memory_stored_bytes{instance="n1",job="rung"}', values: '50x30 95x60'}
      - {series: 'rung_memory_stored_limit_bytes{instance="n1",job="rung"}', values: '100x91'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungMemoryHigh}
      - eval_time: 90m
        alertname: RungMemoryHigh
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "Boards take over 90% of the memory that they may."}
  - interval: 1m
    input_series:
      - {series: 'rung_oldest_id_age_seconds{instance="n1",job="rung"}', values: '86400x30 80000x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungIdsForgottenEarly}
      - eval_time: 90m
        alertname: RungIdsForgottenEarly
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "Event ids are forgotten before they are 24 hours old."}
  - interval: 1m
    input_series:
      - {series: 'rung_clock_offset_seconds{instance="n1",job="rung"}', values: '4x30 60x60'}
      - {series: 'rung_clock_offset_seconds{instance="n2",job="rung"}', values: '-4x30 -60x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungClockOff}
      - eval_time: 90m
        alertname: RungClockOff
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: critical}
            exp_annotations: {summary: "The node's clock is over 5 s from the region's time."}
          - exp_labels: {job: rung, instance: n2, severity: critical}
            exp_annotations: {summary: "The node's clock is over 5 s from the region's time."}
  - interval: 1m
    input_series:
      - {series: 'rung_disk_free_bytes{instance="n1",job="rung"}', values: '90000000000x30 1000000000x60'}
      - {series: 'rung_disk_size_bytes{instance="n1",job="rung"}', values: '100000000000x91'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungDiskLow}
      - eval_time: 90m
        alertname: RungDiskLow
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "The disk has under 2 GiB free, or will be full in four hours."}
  - interval: 1m
    input_series:
      - {series: 'rung_shards_moving{instance="n1",job="rung"}', values: '0x30 1x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungMoveStuck}
      - eval_time: 90m
        alertname: RungMoveStuck
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "A shard has not reached its planned owner."}
  - interval: 1m
    input_series:
      - {series: 'rung_standby_lag_messages{instance="n1",job="rung"}', values: '3x30 5000x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungStandbyLag}
      - eval_time: 90m
        alertname: RungStandbyLag
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "A copy is behind its owner, or cannot be confirmed."}
  - interval: 1m
    input_series:
      - {series: 'rung_peer_lag_seconds{instance="n1",job="rung",peer="us"}', values: '1x30 60+60x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungRegionLag}
      - eval_time: 90m
        alertname: RungRegionLag
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, peer: us, severity: warning}
            exp_annotations: {summary: "Another region's scores are over 30 s old here."}
  - interval: 1m
    input_series:
      - {series: 'rung_board_conflicts{instance="n1",job="rung"}', values: '0x30 1x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungBoardConflict}
      - eval_time: 90m
        alertname: RungBoardConflict
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "A global board is not merged with a peer."}
  - interval: 1m
    input_series:
      - {series: 'rung_kafka_lag_messages{instance="n1",job="rung"}', values: '10x30 500000x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungKafkaLag}
      - eval_time: 90m
        alertname: RungKafkaLag
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "Kafka has a backlog, or does not answer."}
  - interval: 1m
    input_series:
      - {series: 'rung_kafka_dead_letters_total{instance="n1",job="rung"}', values: '0x30 1+1x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungDeadLetters}
      - eval_time: 90m
        alertname: RungDeadLetters
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "Events from Kafka are being refused."}
  - interval: 1m
    input_series:
      - {series: 'rung_duty_failures_total{instance="n1",job="rung",duty="archive"}', values: '0x30 1+1x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungDutyFailing}
      - eval_time: 90m
        alertname: RungDutyFailing
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, duty: archive, severity: warning}
            exp_annotations: {summary: "Background work keeps failing."}
  - interval: 1m
    input_series:
      - {series: 'rung_history_gaps_total{instance="n1",job="rung"}', values: '0x30 1x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungHistoryGap}
      - eval_time: 90m
        alertname: RungHistoryGap
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: critical}
            exp_annotations: {summary: "Events were trimmed before the history database had them."}
  - interval: 1m
    input_series:
      - {series: 'rung_upkeep_failures_total{instance="n1",job="rung"}', values: '0x30 1+1x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungCheckpointsFailing}
      - eval_time: 90m
        alertname: RungCheckpointsFailing
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "Checkpoints fail, or one was damaged."}
  - interval: 1m
    input_series:
      - {series: 'rung_reconcile_faults{instance="n1",job="rung"}', values: '0x30 2x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungReconciliationFailed}
      - eval_time: 90m
        alertname: RungReconciliationFailed
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: critical}
            exp_annotations: {summary: "The last reconciliation found a fault."}
  - interval: 1m
    input_series:
      - {series: 'rung_score_change_total{instance="n1",job="rung"}', values: '0+100x86 100000+100000x4'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungScoreJump}
      - eval_time: 90m
        alertname: RungScoreJump
        exp_alerts:
          - exp_labels: {job: rung, severity: warning}
            exp_annotations: {summary: "Scores are moving ten times as fast as in the last hour."}
  - interval: 1m
    input_series:
      - {series: 'rung_journal_damaged{instance="n1",job="rung"}', values: '0x30 1x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungJournalDamaged}
      - eval_time: 90m
        alertname: RungJournalDamaged
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: critical}
            exp_annotations: {summary: "A node's copy of the journal is damaged, and has not been repaired."}
  - interval: 1m
    input_series:
      - {series: 'rung_journal_term{instance="n1",job="rung"}', values: '2x30 3+1x60'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungElections}
      - eval_time: 90m
        alertname: RungElections
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: warning}
            exp_annotations: {summary: "The journal keeps electing new leaders."}
  - interval: 1m
    input_series:
      - {series: 'rung_backup_age_seconds{instance="n1",job="rung"}', values: '0+60x90'}
      - {series: 'rung_backup_every_seconds{instance="n1",job="rung"}', values: '1800x90'}
    alert_rule_test:
      - {eval_time: 30m, alertname: RungBackupOld}
      - eval_time: 90m
        alertname: RungBackupOld
        exp_alerts:
          - exp_labels: {job: rung, instance: n1, severity: critical}
            exp_annotations: {summary: "The last good scheduled backup is over two intervals old."}
