# Leads go to analysts, and the rest to operators. Give each receiver a way to reach them.
route:
  receiver: operators
  group_by: [deployment, alertname]
  routes:
    - matchers: ['alertname = "RingwatchGroup"']
      receiver: analysts
      group_by: [deployment, group]
      repeat_interval: 96h  # a group may live for months

receivers:
  - name: analysts
  - name: operators

inhibit_rules:
  # Ringwatch reports its own health, and the Prometheus rules repeat it: tell operators once.
  - source_matchers: ['alertname = "RingwatchHealth"']
    target_matchers: ['alertname != "RingwatchHealth"', 'condition != ""']
    equal: [deployment, condition, about]
