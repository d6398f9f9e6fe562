groups:
  - name: mpcloop
    rules:
      - alert: SolversDown
        expr: up{job="mpcloop"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No solver answers. Plants are playing out their last plans.

      - alert: StoreDown
        expr: mpcloop_store_up == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The store does not answer. Control goes on with the last θ.

      - alert: StepsPilingUp
        expr: max(mpcloop_buffered_steps) > 10000
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Steps are not being stored. The store may be full.

      - alert: StepsDropped
        expr: sum by (problem) (increase(mpcloop_dropped_steps_total[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Steps of {{ $labels.problem }} were lost before they reached the store.

      - alert: ManyFallbacks
        expr: >-
          sum by (problem) (rate(mpcloop_fallbacks_total[1h]))
          / sum by (problem) (rate(mpcloop_steps_total[1h])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of the steps of {{ $labels.problem }} get a fallback action.

      - alert: Overloaded
        expr: sum(increase(mpcloop_overloaded_requests_total[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Requests are refused for overload. Add replicas.

      - alert: NoLearner
        expr: mpcloop_learner_up == 0 and mpcloop_learning_paused == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No learner works on {{ $labels.problem }}.

      - alert: ApprovalPending
        expr: mpcloop_approval_pending == 1
        for: 1h
        labels: { severity: info }
        annotations:
          summary: A version of θ for {{ $labels.problem }} waits for an operator.
