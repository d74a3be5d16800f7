rule_files: [../alerts.yml]
tests:
  - name: a healthy loop raises none
    interval: 1m
    input_series:
      - {series: 'xtc_restarts_total', values: 0+1x20}
      - {series: 'xtc_exits_total{kind="panic"}', values: 3+0x20}
      - {series: 'xtc_mailbox_max_fill_ratio', values: 0.5+0x20}
      - {series: 'xtc_refusals_total{reason="full"}', values: 0+10x20}
      - {series: 'xtc_dropped_messages_total', values: 0+10x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="0.016384"}', values: 0+100x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="0.262144"}', values: 0+100x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="+Inf"}', values: 0+100x20}
      - {series: 'xtc_node_links_broken_total', values: 1+0x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
  - name: a sick one raises all
    interval: 1m
    input_series:
      - {series: 'xtc_restarts_total', values: 0+5x20}
      - {series: 'xtc_exits_total{kind="panic"}', values: 0+1x20}
      - {series: 'xtc_mailbox_max_fill_ratio', values: 0.9+0x20}
      - {series: 'xtc_refusals_total{reason="full"}', values: 0+100x20}
      - {series: 'xtc_dropped_messages_total', values: 0+100x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="0.016384"}', values: 0+50x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="0.262144"}', values: 0+100x20}
      - {series: 'xtc_run_queue_delay_seconds_bucket{le="+Inf"}', values: 0+100x20}
      - {series: 'xtc_node_links_broken_total', values: 0+1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{}', value: 7}]
