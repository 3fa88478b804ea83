// Vega-Lite specs. Users' text is only ever data in them, never a field name or an expression.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#f0e442"];
const GREY = "#8a94a1";
const FONT = getComputedStyle(document.body).fontFamily;
const CONFIG = {
  font: FONT,
  view: { stroke: null },
  axis: { labelColor: "#5b6675", titleColor: "#5b6675", titleFontWeight: 500, labelFontSize: 11, titleFontSize: 12 },
  axisQuantitative: { tickCount: 5, gridColor: "#edf0f3", domain: false, ticks: false, labelPadding: 6 },
  legend: { orient: "bottom", title: null, labelFontSize: 12, offset: 8, columns: innerWidth < 720 ? 2 : 4 },
};
const BY_MODEL = { field: "model", scale: { domain: DATA.models, range: COLOURS }, legend: SEVERAL ? {} : null };

// Each holds a function that draws its chart once it is on the page and has a width.
const undrawn = [];

function chart(id, title, about, spec) {
  const holder = element("div", "chart");
  holder.dataset.chart = id;
  const sized = { width: "container", height: 250, autosize: { type: "fit-x", contains: "padding" }, config: CONFIG };
  undrawn.push(() => vegaEmbed(holder, { ...sized, ...spec }, { actions: false, renderer: "svg" }));
  return card(title, about, holder);
}

const axis = (field, title, more = {}) => ({ field, title, type: "quantitative", ...more });
const share = (field, title) => axis(field, title, { axis: { format: ".0%" }, scale: { domain: [0, 1] } });
const amount = (field, title, more = {}) => axis(field, title, { axis: { format: "~s" }, ...more });
const tip = (channel) => ({ field: channel.field, title: channel.title, format: channel.axis?.format === ".0%" ? ".1%" : ",.5~r" });

function lines(values, x, y, { points = true, dash } = {}) {
  const encoding = { x, y, color: BY_MODEL, order: { field: "step" }, tooltip: [{ field: "model" }, tip(x), tip(y)] };
  const point = { filled: true, size: 36, opacity: points && values.length <= 120 ? 1 : 0 };
  return {
    data: { values: values.map((row, step) => ({ ...row, step })) },
    mark: { type: "line", strokeWidth: 2.2, point },
    encoding: dash ? { ...encoding, strokeDash: dash } : encoding,
  };
}

// A grey line to read the curves against, labelled at a fraction of the way along its last stretch.
function guide(x, y, corners, label, along = 0.75) {
  const values = corners.map(([a, b]) => ({ [x.field]: a, [y.field]: b }));
  const [from, to] = corners.slice(-2);
  const at = { [x.field]: from[0] + along * (to[0] - from[0]), [y.field]: from[1] + along * (to[1] - from[1]) };
  return [
    { data: { values }, mark: { type: "line", color: GREY, strokeWidth: 1.2, strokeDash: [4, 4] }, encoding: { x, y } },
    { data: { values: [at] }, mark: { type: "text", text: label, color: "#5b6675", align: "left", dx: 5, dy: 11 }, encoding: { x, y } },
  ];
}

const DIAGONAL = [[0, 0], [1, 1]];
const fromOrigin = (rows, origin) => [...new Set(rows.map((row) => row.model))].map((model) => ({ model, ...origin })).concat(rows);

function gainCharts(gains) {
  const depth = share("cum_share", "Share contacted, best scores first");
  const total = (name) => gains.filter((row) => row.model === gains[0].model).reduce((sum, row) => sum + row[name], 0);
  const charts = [];
  if (DATA.task === "regression") {
    const x = amount("mean_score", "Mean prediction", { scale: { zero: false } });
    const y = amount("response_rate", "Mean actual value", { scale: { zero: false } });
    const values = gains.flatMap((row) => [row.mean_score, row.response_rate]);
    if (Math.max(...values.map(Math.abs)) < 1000) x.axis = y.axis = {};
    const ends = [Math.min(...values), Math.max(...values)].map((value) => [value, value]);
    const layer = [...guide(x, y, ends, "exact"), lines(gains, x, y)];
    charts.push(chart("actual", "Actual against predicted", "One point per group. Above the line, the model predicts too little.", { layer }));
  } else if (total("positives") > 0) {
    const gain = share("cum_gain", "Share of positives reached");
    const lift = axis("cum_lift", "Times random");
    const perfect = [[0, 0], [total("positives") / total("size"), 1], [1, 1]];
    const guides = [...guide(depth, gain, DIAGONAL, "random", 0.55), ...guide(depth, gain, perfect, "perfect", 0)];
    charts.push(
      chart("gain", "Cumulative gain", "How many of the positives the top of the ranking holds.", {
        layer: [...guides, lines(fromOrigin(gains, { cum_share: 0, cum_gain: 0 }), depth, gain)],
      }),
      chart("lift", "Cumulative lift", "How much better than a random list of the same size.", {
        layer: [...guide(depth, lift, [[0, 1], [1, 1]], "random", 0.02), lines(gains, depth, lift)],
      }),
    );
  }
  if (gains[0].cum_profit !== null) {
    const profit = amount("cum_profit", "Profit");
    const layer = [...guide(depth, profit, [[0, 0], [1, 0]], ""), lines(fromOrigin(gains, { cum_share: 0, cum_profit: 0 }), depth, profit)];
    charts.push(chart("profit", "Profit against depth", "The peak is the best place to stop contacting.", { layer }));
  }
  return charts;
}

function thresholdCharts(rows) {
  rows = rows
    .map((row) => ({ ...row, recall: row.tp / (row.tp + row.fn), fpr: row.fp / (row.fp + row.tn), precision: row.tp / (row.tp + row.fp) }))
    .sort((a, b) => a.tp + a.fp - b.tp - b.fp);
  const charts = [];
  const { tp, fp, fn, tn } = rows[0];
  if (tp + fn > 0 && fp + tn > 0) {
    const [fpr, tpr] = [share("fpr", "False positive rate"), share("recall", "True positive rate")];
    const [recall, precision] = [share("recall", "Recall"), share("precision", "Precision")];
    const rate = (tp + fn) / (tp + fn + fp + tn);
    charts.push(
      chart("roc", "ROC curve", "Positives found against false alarms, as the threshold moves.", {
        layer: [...guide(fpr, tpr, DIAGONAL, "random", 0.55), lines(fromOrigin(rows, { fpr: 0, recall: 0 }), fpr, tpr, { points: false })],
      }),
      chart("precision", "Precision and recall", "What finding more of the positives costs in precision.", {
        layer: [...guide(recall, precision, [[0, rate], [1, rate]], "random", 0.02), lines(rows, recall, precision, { points: false })],
      }),
    );
  }
  const kinds = ["False positives", "False negatives"];
  const errors = rows.flatMap((row) => [row.fp, row.fn].map((count, i) => ({ ...row, count, kind: kinds[i] })));
  const dash = { field: "kind", scale: { domain: kinds, range: [[1, 0], [6, 4]] }, legend: { symbolType: "stroke", symbolStrokeColor: "#5b6675", symbolSize: 400, symbolOpacity: 1 } };
  const threshold = axis("threshold", "Threshold", { scale: { zero: false } });
  const layer = [lines(errors, threshold, amount("count", "Rows"), { points: false, dash })];
  return [...charts, chart("errors", "Errors against the threshold", "Fewer of one kind means more of the other.", { layer })];
}

function calibrationChart(rows) {
  const [x, y] = [share("mean_score", "Mean score"), share("response_rate", "Share that is positive")];
  const layer = [...guide(x, y, DIAGONAL, "exact", 0.8), lines(rows.sort((a, b) => a.mean_score - b.mean_score), x, y)];
  return chart("calibration", "Calibration", "On the line, a score of 30% comes true 30% of the time.", { layer });
}

const MOST_CLASSES = 20;

function confusionChart(model, cells, classes) {
  const shown = classes.sort((a, b) => b.size - a.size).slice(0, MOST_CLASSES);
  const sizes = new Map(shown.map((row) => [row.class, row.size]));
  const domain = [...sizes.keys()].sort(new Intl.Collator("en", { numeric: true }).compare);
  const values = cells
    .filter((cell) => sizes.has(cell.actual) && sizes.has(cell.predicted))
    .map((cell) => ({ ...cell, part: cell.size / sizes.get(cell.actual) }));
  const side = (field, title) => ({ field, title, scale: { domain, paddingInner: 0.04 }, axis: { domain: false, ticks: false, labelLimit: 90, labelPadding: 6, labelAngle: field === "predicted" && domain.length > 6 ? -45 : 0 } });
  const tooltip = [{ field: "actual" }, { field: "predicted" }, { field: "size", format: ",.6~r" }, { field: "part", title: "of the class", format: ".1%" }];
  const color = { field: "part", type: "quantitative", scale: { domain: [0, 1], range: ["#eef5fa", "#005a8f"], interpolate: "rgb" }, legend: null };
  const labels = { text: { field: "size", format: ".3~s" }, color: { condition: { test: "datum.part > 0.55", value: "white" }, value: "#1b2430" } };
  const about = `Darker is a larger share of the actual class.${classes.length > MOST_CLASSES ? ` The ${MOST_CLASSES} largest of ${classes.length} classes.` : ""}`;
  return chart("confusion", SEVERAL ? `Confusion matrix: ${model}` : "Confusion matrix", about, {
    data: { values },
    height: Math.max(220, 24 * domain.length),
    encoding: { x: side("predicted", "Predicted"), y: side("actual", "Actual"), tooltip },
    layer: [{ mark: { type: "rect", cornerRadius: 3 }, encoding: { color } }, ...(domain.length <= 12 ? [{ mark: "text", encoding: labels }] : [])],
  });
}

function trendChart(id, metric, rows, x) {
  const values = rows.filter((row) => row.metric === metric);
  const y = axis("value", null, { scale: { zero: false } });
  const line = lines(values, x, y);
  line.encoding.tooltip = [{ field: "model" }, { field: "label", title: "at" }, tip({ field: "value", title: metric })];
  const band = { data: { values }, mark: { type: "area", opacity: 0.14 }, encoding: { x, y: { ...y, field: "lower" }, y2: { field: "upper" }, color: BY_MODEL } };
  const layer = values.some((row) => row.lower !== null) ? [band, line] : [line];
  return values.some((row) => row.value !== null) && chart(id, metric, DATA.declared[metric].summary, { height: 170, layer });
}
