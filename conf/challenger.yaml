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
        sqrt(-2 * ln(u1)) * cos(2 * pi() * u2) AS risk,
        sqrt(-2 * ln(u1)) * sin(2 * pi() * u2) AS noise_a,
        sqrt(-2 * ln(u3)) * cos(2 * pi() * u4) AS noise_b,
        luck
      FROM (
        -- Hashes stand for random shares, as they are the same on either engine.
        SELECT id, 0.5 + hash(id, 1) / 4294967297 AS u1, 0.5 + hash(id, 2) / 4294967297 AS u2,
          0.5 + hash(id, 3) / 4294967297 AS u3, 0.5 + hash(id, 4) / 4294967297 AS u4,
          0.5 + hash(id, 5) / 4294967297 AS luck
        FROM range(70000)
      )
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
