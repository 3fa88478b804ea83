# Six weeks of daily scores, whose labels are final after two. docs/time.md walks through it.
name: nightly
input:
  # Made-up scores that grow noisier by the day in the south. A real job gives `table` or `path`.
  sql: |
    SELECT
      customer_id, day, region,
      int(luck < 1 / (1 + exp(2 - 1.3 * risk))) AS churned,
      1 / (1 + exp(2 - 1.3 * (risk + IF(region = 'south', age / 20, 0.3) * noise))) AS p_churn
    FROM (
      SELECT
        id DIV 42 AS customer_id, id % 42 AS age, date_add(DATE'2026-11-20', int(id % 42)) AS day,
        element_at(array('north', 'south', 'west'), int(id DIV 42 % 3) + 1) AS region,
        sqrt(-2 * ln(u1)) * cos(2 * pi() * u2) AS risk, sqrt(-2 * ln(u1)) * sin(2 * pi() * u2) AS noise, luck
      FROM (
        -- Hashes stand for random shares, as they are the same on either engine.
        SELECT id, 0.5D + hash(id, 1) / 4294967297 AS u1, 0.5D + hash(id, 2) / 4294967297 AS u2,
          0.5D + hash(id, 3) / 4294967297 AS luck
        FROM range(84000)
      )
    )

task: binary
label: churned
score: p_churn
segments: [region]
unique: [customer_id, day]
period: day
maturity: {after: 14d, as_of: 2026-12-31}
windows: [7d]
gates:
  - {metric: auc, window: 7d, min: 0.72, periods: latest}
  - metric: auc
    window: 7d
    segment_by: region
    max_drop: 0.02
    against: {from: 2026-11-20, to: 2026-11-26}
    significant: true
    severity: warn

output: {path: out/results}
report: out/nightly.html
