# A revenue forecast over seven years.
name: forecast
run: example
input:
  sql: |
    SELECT * FROM VALUES
      (2013,  41235645,  48538859.48),
      (2014,  62354984,  65813163.80),
      (2015,  82731657,  85867731.47),
      (2016, 112674539, 106984445.76),
      (2017, 156544387, 140001758.86),
      (2018, 176543726, 170092632.46),
      (2019, 199645326, 214431672.17)
    AS years (year, revenue, forecast)

task: regression
label: revenue
prediction: forecast
metrics: [sse, mse, standard_error, mae, mape, wape, percent_bias, r2, pearson]
gains: true
worst: {rows: 3, id: [year]}

output: {path: out/results}
report: out/forecast.html
