rule_files: [../../deploy/alerts.yml]

tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="mpcloop"}', values: 1x90 }
      - { series: mpcloop_store_up, values: 1x90 }
      - { series: 'mpcloop_steps_total{problem="p",worker="a"}', values: 0+100x90 }
      - { series: 'mpcloop_fallbacks_total{problem="p",worker="a"}', values: 0+1x90 }
      - { series: 'mpcloop_dropped_steps_total{problem="p",worker="a"}', values: 0x90 }
      - { series: 'mpcloop_learner_up{problem="p"}', values: 0x90 }
      - { series: 'mpcloop_learning_paused{problem="p"}', values: 1x90 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="mpcloop"}', values: 0x90 }
      - { series: mpcloop_store_up, values: 0x90 }
      - { series: 'mpcloop_buffered_steps{worker="a"}', values: 0+1000x90 }
      - { series: 'mpcloop_steps_total{problem="p",worker="a"}', values: 0+100x90 }
      - { series: 'mpcloop_fallbacks_total{problem="p",worker="a"}', values: 0+10x90 }
      - { series: 'mpcloop_dropped_steps_total{problem="p",worker="a"}', values: 0x75 1x15 }
      - { series: 'mpcloop_overloaded_requests_total{worker="a"}', values: 0+1x90 }
      - { series: 'mpcloop_learner_up{problem="p"}', values: 0x90 }
      - { series: 'mpcloop_learning_paused{problem="p"}', values: 0x90 }
      - { series: 'mpcloop_approval_pending{problem="p"}', values: 1x90 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples: [{ labels: "{}", value: 8 }]
