# Alert rules for the metrics of package observe. List this file under rule_files.
groups:
  - name: xtc
    rules:
      - alert: XtcRestartLoop
        expr: increase(xtc_restarts_total[5m]) > 10
        labels: {severity: warning}
        annotations:
          summary: Supervisors keep restarting children. The live page lists the crashes.

      - alert: XtcPanics
        expr: increase(xtc_exits_total{kind="panic"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A process has panicked. Its stack is in the log and on the live page.

      - alert: XtcMailboxNearlyFull
        expr: xtc_mailbox_max_fill_ratio > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A process is stuck or cannot keep up. Sort the live page by depth.

      - alert: XtcSendsRefused
        expr: rate(xtc_refusals_total{reason="full"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Full mailboxes are refusing messages.

      - alert: XtcMailDropped
        expr: rate(xtc_dropped_messages_total[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Processes keep exiting with mail that they had accepted.

      - alert: XtcRunQueueSlow
        expr: histogram_quantile(0.99, rate(xtc_run_queue_delay_seconds_bucket[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Handlers wait over 50 ms for a worker. Take a CPU profile with labels on.

      - alert: XtcNodeLinksBreaking
        expr: increase(xtc_node_links_broken_total[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Links to other nodes or child OS processes keep breaking.
