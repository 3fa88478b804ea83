# The config that churn_evaluation.py runs. The DAG supplies `ds` and `root`.
name: churn
run: ${ds}
input:
  path: ${root}/scores
  where: day = :ds

task: binary
label: churned
score: p_churn
segments: [region]
gates:
  - {metric: auc, min: 0.7, significant: true}

output:
  path: ${root}/evaluation
report: ${root}/reports/churn-${ds}.html
