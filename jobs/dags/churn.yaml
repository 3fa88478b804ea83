# The config that churn_evaluation.py runs. The DAG supplies `ds`, `days` and `root`.
name: churn
input:
  path: ${root}/scores
  where: day BETWEEN date_sub(to_date(:ds), int(:days)) AND :ds
labels:
  path: ${root}/cancellations
  join_on: [customer_id, day]
  unmatched: {label: 0}

task: binary
label: churned
score: p_churn
segments: [region]
unique: [customer_id, day]
period: day
maturity:
  after: 14d
  as_of: ${ds}
windows: [7d]
gates:
  - {metric: auc, min: 0.7, significant: true, periods: latest}
  - {metric: auc, window: 7d, min: 0.75, periods: latest}

output:
  path: ${root}/evaluation
report: ${root}/reports/churn-${ds}.html
