# Each rule has a case on either side of its threshold. No other rule may fire in any.
rule_files: [../alerts.yml]
tests:
  - name: "XtcRestartLoop is quiet: one restart a minute"
    interval: 1m
    input_series:
      - {series: 'xtc_restarts_total', values: 0+1x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcRestartLoop fires: three a minute"
    interval: 1m
    input_series:
      - {series: 'xtc_restarts_total', values: 0+3x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcRestartLoop"}', value: 1}]}
  - name: "XtcChildDown is quiet: a child is down for a moment"
    interval: 1m
    input_series:
      - {series: 'xtc_children_restarting', values: 0x12 1 0x7}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcChildDown fires: it is down but for its tries"
    interval: 1m
    input_series:
      - {series: 'xtc_children_restarting', values: 1x11 0 1x8}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcChildDown"}', value: 1}]}
  - name: "XtcStalled is quiet: a stall ended long ago"
    interval: 1m
    input_series:
      - {series: 'xtc_stalled_processes', values: 1 0x20}
      - {series: 'xtc_stalls_total{kind="turn"}', values: 1x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcStalled fires: one goes on"
    interval: 1m
    input_series:
      - {series: 'xtc_stalled_processes', values: 1x20}
      - {series: 'xtc_stalls_total{kind="turn"}', values: 1x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcStalled"}', value: 1}]}
  - name: "XtcStalled fires: one came and went between scrapes"
    interval: 1m
    input_series:
      - {series: 'xtc_stalled_processes', values: 0x20}
      - {series: 'xtc_stalls_total{kind="wait"}', values: 0x13 1x6}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcStalled"}', value: 1}]}
  - name: "XtcCallsFailing is quiet: 4% time out"
    interval: 1m
    input_series:
      - {series: 'xtc_calls_total{method="m",outcome="ok"}', values: 0+96x20}
      - {series: 'xtc_calls_total{method="m",outcome="timeout"}', values: 0+4x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcCallsFailing fires: 6% do"
    interval: 1m
    input_series:
      - {series: 'xtc_calls_total{method="m",outcome="ok"}', values: 0+94x20}
      - {series: 'xtc_calls_total{method="m",outcome="timeout"}', values: 0+6x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcCallsFailing"}', value: 1}]}
  - name: "XtcCallsFailing is quiet: half are the handler's errors"
    interval: 1m
    input_series:
      - {series: 'xtc_calls_total{method="m",outcome="ok"}', values: 0+50x20}
      - {series: 'xtc_calls_total{method="m",outcome="error"}', values: 0+50x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcPanics is quiet: an old panic, and new errors"
    interval: 1m
    input_series:
      - {series: 'xtc_exits_total{kind="panic"}', values: 3x20}
      - {series: 'xtc_exits_total{kind="error"}', values: 0+1x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcPanics fires: a new panic"
    interval: 1m
    input_series:
      - {series: 'xtc_exits_total{kind="panic"}', values: 3x10 4x9}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcPanics"}', value: 1}]}
  - name: "XtcMailboxNearlyFull is quiet: a mailbox is full for two minutes"
    interval: 1m
    input_series:
      - {series: 'xtc_mailbox_max_fill_ratio', values: 0.7x13 1 1 0.7x4}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcMailboxNearlyFull fires: it stays so"
    interval: 1m
    input_series:
      - {series: 'xtc_mailbox_max_fill_ratio', values: 0.9x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcMailboxNearlyFull"}', value: 1}]}
  - name: "XtcSendsRefused is quiet: few find no room"
    interval: 1m
    input_series:
      - {series: 'xtc_refusals_total{reason="full"}', values: 0+50x20}
      - {series: 'xtc_refusals_total{reason="gone"}', values: 0+500x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcSendsRefused fires: many do"
    interval: 1m
    input_series:
      - {series: 'xtc_refusals_total{reason="full"}', values: 0+70x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcSendsRefused"}', value: 1}]}
  - name: "XtcMailDropped is quiet: little is dropped"
    interval: 1m
    input_series:
      - {series: 'xtc_dropped_messages_total', values: 0+50x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcMailDropped fires: much is"
    interval: 1m
    input_series:
      - {series: 'xtc_dropped_messages_total', values: 0+70x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcMailDropped"}', value: 1}]}
  - name: "XtcRunQueueSlow is quiet: a steady 17 ms"
    interval: 1m
    input_series:
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="0.016384"}', values: 0+0x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="0.065536"}', values: 0+1000x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="+Inf"}', values: 0+1000x20}
      - {series: 'xtc_run_queue_delay_seconds_count', values: 0+1000x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcRunQueueSlow fires: 2% wait over 65 ms"
    interval: 1m
    input_series:
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="0.016384"}', values: 0+0x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="0.065536"}', values: 0+980x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="+Inf"}', values: 0+1000x20}
      - {series: 'xtc_run_queue_delay_seconds_count', values: 0+1000x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcRunQueueSlow"}', value: 1}]}
  - name: "XtcNodeLinksBreaking is quiet: a link breaks once"
    interval: 1m
    input_series:
      - {series: 'xtc_node_links_broken_total', values: 0x10 1x9}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
  - name: "XtcNodeLinksBreaking fires: once a minute"
    interval: 1m
    input_series:
      - {series: 'xtc_node_links_broken_total', values: 0+1x20}
    promql_expr_test:
      - {expr: 'count by(alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{labels: '{alertname="XtcNodeLinksBreaking"}', value: 1}]}
