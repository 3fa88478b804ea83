# Routing support tickets to one of four teams.
name: tickets
run: example
input:
  sql: |
    SELECT channel, team, IF(luck < IF(channel = 'phone', 0.6, 0.8), team, guess) AS routed_to
    FROM (
      SELECT
        element_at(array('email', 'chat', 'phone'), int(id % 3) + 1) AS channel,
        element_at(array('billing', 'delivery', 'returns', 'technical'), int(4 * pow(rand(10), 1.6)) + 1) AS team,
        element_at(array('billing', 'delivery', 'returns', 'technical'), int(4 * rand(20)) + 1) AS guess,
        rand(30) AS luck
      FROM range(0, 6000, 1, 2)
    )

task: multiclass
label: team
prediction: routed_to
segments: [channel]

output: {path: out/results}
report: out/tickets.html
