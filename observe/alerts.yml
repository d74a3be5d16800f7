# Alert rules for the metrics of package observe. List this file under rule_files.
groups:
  - name: xtc
    rules:
      - alert: XtcRestartLoop
        expr: increase(xtc_restarts_total[5m]) > 10
        labels: {severity: warning}
        annotations:
          summary: Supervisors keep restarting children. The live page lists the crashes.

      - alert: XtcChildDown
        # Under a long back-off, restarts are too far apart for the rule above.
        expr: avg_over_time(xtc_children_restarting[5m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A child has been down for most of five minutes. The live page has its reason and its next try.

      - alert: XtcStalled
        expr: max_over_time(xtc_stalled_processes[5m]) > 0 or sum without(kind) (increase(xtc_stalls_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A handler or a wait is taking too long. The log has its stack, and who waits for whom.

      - alert: XtcCallsFailing
        # A handler's own errors may be answers, such as "not found", and a caller may cancel.
        expr: >
          sum without(outcome) (rate(xtc_calls_total{outcome=~"timeout|gone|node_down|deadlock"}[5m]))
          / sum without(outcome) (rate(xtc_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of a method's calls get no answer.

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
          summary: A process is stuck or cannot keep up. Sort the live page by how full mailboxes are.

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
        # A share of a bucket is exact, where a quantile between two bounds is a guess.
        expr: >
          1 - rate(xtc_run_queue_delay_seconds_bucket{le="0.065536"}[5m]) / ignoring(le) rate(xtc_run_queue_delay_seconds_count[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of handlers wait over 65 ms for a worker. Take a CPU profile with labels on.

      - alert: XtcNodeLinksBreaking
        expr: increase(xtc_node_links_broken_total[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: Links to other nodes or child OS processes keep breaking.
