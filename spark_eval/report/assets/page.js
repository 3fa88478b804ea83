const picker = document.getElementById("picker");
const slicings = [...new Set(DATA.segments.slice(1).map((segment) => segment.by))];
const segmentsOf = (slicing) => DATA.segments.filter((segment) => segment.by === slicing);
let views = [];

const drawCharts = () => Promise.all(undrawn.splice(0).map((draw) => draw()));

async function show(segment) {
  const rows = (table) => rowsOf(segment, table);
  const given = (table, build) => (rows(table).length ? build(rows(table)) : []);
  const ofModel = (table, model) => rows(table).filter((row) => row.model === model);
  const charts = [
    given("gains", (gains) => gainCharts(gains.sort((a, b) => a.bucket - b.bucket))),
    given("thresholds", thresholdCharts),
    given("calibration", calibrationChart),
    given("confusion", () => DATA.models.map((model) => confusionChart(model, ofModel("confusion", model), ofModel("classes", model)))),
  ];
  const parts = [
    given("comparisons", comparisonsTable),
    element("div", "charts", ...charts.flat()),
    given("gains", gainsTable),
    given("worst", worstTable),
    given("classes", classesTable),
  ];
  views.forEach((view) => view.finalize());
  document.getElementById("showing").textContent = segment.by === "overall" ? "Overall" : segment.name;
  document.getElementById("all").replaceChildren(metricsTable(rows("metrics"), segment.name));
  document.getElementById("detail").replaceChildren(...parts.flat());
  views = await drawCharts();
}

function choose(segment) {
  picker.value = DATA.segments.indexOf(segment);
  show(segment);
  document.getElementById("detail").parentElement.scrollIntoView();
}

function fillPicker() {
  const option = (segment) => new Option(segment.name, DATA.segments.indexOf(segment));
  picker.append(new Option("Overall", 0));
  for (const slicing of slicings) {
    const group = element("optgroup", "", ...segmentsOf(slicing).filter((segment) => segment.charted).map(option));
    group.label = slicing;
    picker.append(group);
  }
  picker.addEventListener("change", () => show(DATA.segments[picker.value]));
}

function trendSection(id, title, rows, x) {
  const charts = DATA.headlines.map((metric) => trendChart(id, metric, rows, x));
  document.getElementById("trends").append(element("section", "", element("h2", "", title), element("div", "charts", ...charts)));
}

function showTrends() {
  for (const slicing of slicings) {
    const dated = segmentsOf(slicing).filter((segment) => segment.values[0] !== null);
    const isDate = ({ values }) => values.length === 1 && /^\d{4}-(0\d|1[0-2])(-\d\d([ T][\d:.]+)?)?$/.test(values[0]);
    if (dated.length < 2 || !dated.every(isDate)) continue;
    const rows = dated.flatMap((segment) => {
      const label = segment.values[0];
      const time = Date.parse(label.length > 10 ? `${label.replace(" ", "T")}Z` : label);
      return rowsOf(segment, "metrics").map((row) => ({ ...row, label, time }));
    });
    const x = { field: "time", type: "temporal", title: null, scale: { type: "utc" }, axis: { grid: false, tickCount: Math.min(dated.length, 6) } };
    trendSection("trend", `Trend by ${slicing}`, rows, x);
  }
  if (DATA.history.length) {
    const domain = [...new Set(DATA.history.map((row) => row.run))];
    const x = { field: "label", type: "ordinal", title: null, scale: { domain }, axis: { labelAngle: 0, labelOverlap: true, labelSeparation: 12 } };
    trendSection("history", "Earlier runs", DATA.history.map((row) => ({ ...row, label: row.run })), x);
  }
}

async function start() {
  if (picker) fillPicker();
  document.getElementById("segments")?.append(...slicings.map((slicing) => segmentsTable(slicing, segmentsOf(slicing), choose)));
  await show(DATA.segments[0]);
  showTrends();
  await drawCharts();
  document.body.dataset.ready = "true";
}

start();
