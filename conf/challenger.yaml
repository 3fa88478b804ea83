# May the challenger replace the champion?
name: churn
run: example
input:
  # Made-up scores for 14 days. The challenger sees the risk with less noise, except in the south.
  sql: |
    SELECT
      day, region,
      int(luck < 1 / (1 + exp(2 - risk))) AS churned,
      1 / (1 + exp(1.9 - 0.6 * (risk + 0.8 * noise_a))) AS p_v3,
      1 / (1 + exp(1.9 - 0.75 * (risk + IF(region = 'south', 1.2, 0.4) * noise_b))) AS p_v4
    FROM (
      SELECT
        date_sub(DATE'2026-12-31', int(id % 14)) AS day,
        element_at(array('north', 'south', 'east', 'west', 'centre'), int(id % 5) + 1) AS region,
        randn(10) AS risk, randn(20) AS noise_a, randn(30) AS noise_b, rand(40) AS luck
      FROM range(0, 70000, 1, 4)
    )

task: binary
label: churned
models:
  champion: {score: p_v3}
  challenger: {score: p_v4}
threshold: 0.3
segments: [region, day]
gates:
  - {metric: auc, min: 0.68, significant: true}
  - {metric: auc, no_worse_than: champion, margin: 0.005}
  - {metric: auc, no_worse_than: champion, segment_by: region, min_rows: 1000, severity: warn}
  - {metric: auc, max_drop: 0.02}

output: {path: out/results}
report: out/churn.html
