# A calling campaign: 2,000 customers, and a budget for 600 calls.
name: campaign
run: example
input:
  # Made up on the spot, so that the example runs anywhere. A real job gives `table` or `path`.
  sql: |
    SELECT
      id AS customer_id,
      element_at(array('north', 'south', 'west'), int(id % 3) + 1) AS region,
      round(0.18 - id * 0.000085, 6) AS score,
      int(id * 37 % 200 < element_at(array(33, 30, 27, 25, 23, 19, 15, 11, 7, 2), int(id DIV 200) + 1)) AS converted
    FROM range(2000)

task: binary
label: converted
score: score
threshold: 0.12
segments: [region]
campaign: {budget: 3000, cost: 5, value: 120}
gates:
  - {metric: top_lift, min: 1.5}
  - {metric: auc, min: 0.6, segment_by: region, significant: true}

output: {path: out/results}
report: out/campaign.html
