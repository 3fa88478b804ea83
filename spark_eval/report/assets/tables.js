// Users' text reaches the page only as text nodes.
const DATA = JSON.parse(document.getElementById("data").textContent);
const SEVERAL = DATA.models.length > 1;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

function button(label, action) {
  const node = element("button", "", label);
  node.addEventListener("click", action);
  return node;
}

function card(title, about, body) {
  return element("div", "card", element("h3", "", title), about && element("p", "small muted", about), body);
}

function rowsOf(segment, table) {
  return (segment.tables[table] || []).map((values) => {
    const row = Object.fromEntries(DATA.columns[table].map((name, i) => [name, values[i]]));
    return { ...row, index: row.model, model: DATA.models[row.model] };
  }).sort((a, b) => a.index - b.index);
}

function figure(value) {
  if (value === null || value === undefined) return "n/a";
  const size = Math.abs(value);
  if (size >= 1e16 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  if (size >= 100 || Number.isInteger(value)) return value.toLocaleString("en", { maximumFractionDigits: size < 1e5 ? 2 : 0 });
  return value.toPrecision(4);
}

const percent = (share) => (share === null ? "n/a" : `${(100 * share).toFixed(1)}%`);
const times = (lift) => (lift === null ? "n/a" : lift.toFixed(2));
const interval = (row) => (row.lower === null || row.upper === null ? "" : `${figure(row.lower)} to ${figure(row.upper)}`);
const modelName = (row) => element("span", "", element("i", `dot m${row.index % 8}`), row.model);

function estimate(row) {
  if (!row) return "";
  const weak = ["pearson", "spearman"].includes(row.metric) && row.value !== null && Math.abs(row.value) <= DATA.weak;
  const note = weak ? "weak correlation" : row.note;
  return element("span", "", figure(row.value), element("small", "", interval(row)), note && element("small", "note", note));
}

// A column has a title and a cell; with `key` it sorts, and with `worst` (1 or -1) it sorts that way first.
function table(columns, rows, { sortBy, whole } = {}) {
  columns = columns.filter(Boolean);
  const body = element("tbody");
  const draw = (shown) =>
    body.replaceChildren(...shown.map((row) => element("tr", "", ...columns.map((c) => element("td", c.style, c.cell(row))))));
  const headings = columns.map((column, i) =>
    element("th", column.style, column.key ? button(column.title, () => sort(i)) : column.title),
  );
  const collator = new Intl.Collator("en", { numeric: true });
  let sorted = {};

  function sort(i) {
    const { key, worst } = columns[i];
    sorted = { i, way: sorted.i === i ? -sorted.way : worst || 1 };
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[i].setAttribute("aria-sort", sorted.way > 0 ? "ascending" : "descending");
    const compare = (a, b) =>
      a === null || b === null ? (a === null) - (b === null) : sorted.way * (typeof a === "string" ? collator.compare(a, b) : a - b);
    draw([...rows].sort((a, b) => compare(key(a), key(b))));
  }

  const first = columns.findIndex((column) => column.key && column.title === sortBy);
  if (first < 0) draw(rows);
  else sort(first);
  return element("div", whole ? "scroll whole" : "scroll", element("table", "", element("thead", "", element("tr", "", ...headings)), body));
}

const MODEL_COLUMN = SEVERAL && { title: "Model", style: "left", cell: modelName, key: (row) => row.model };
const column = (title, name, format = figure) => ({ title, cell: (row) => format(row[name]), key: (row) => row[name] });
const textColumn = (title, name) => ({ ...column(title, name, (text) => text ?? ""), style: "left" });

function gainsTable(rows) {
  const binary = DATA.task === "binary";
  const longest = Math.max(...rows.map((row) => row.lift || 0)) || 1;
  const meter = (row) => {
    const bar = element("i", `meter m${row.index % 8}`);
    bar.style.width = `${(110 * Math.max(row.lift || 0, 0)) / longest}px`;
    return bar;
  };
  const columns = [
    textColumn("Group", "bucket"),
    MODEL_COLUMN,
    { title: binary ? "Scores" : "Predictions", cell: (row) => [...new Set([row.min_score, row.max_score].map(figure))].join(" to ") },
    column("Size", "size"),
    binary && column("Positives", "positives"),
    binary ? column("Rate", "response_rate", percent) : column("Mean actual", "response_rate"),
    column("Capture", "capture", percent),
    column("Cum. gain", "cum_gain", percent),
    column("Cum. lift", "cum_lift", times),
    rows[0].cum_profit !== null && column("Cum. profit", "cum_profit"),
    column("Lift", "lift", times),
    { title: "", style: "left", cell: meter },
  ];
  return card("Lift and gain by group", "Group 1 is the top of the ranking.", table(columns, rows, { sortBy: "Group" }));
}

function comparisonsTable(rows) {
  const reading = (row) => {
    if (row.difference === null) return row.note;
    if (row.lower === null || (row.lower <= 0 && row.upper >= 0)) return "No clear difference";
    return element("strong", "", row.difference > 0 === (DATA.declared[row.metric].better === "higher") ? "Better" : "Worse");
  };
  const columns = [
    MODEL_COLUMN,
    textColumn("Metric", "metric"),
    column("Difference", "difference"),
    { title: "95% interval", cell: interval },
    column("p", "p_value", (p) => (p !== null && p < 1e-4 ? "< 0.0001" : figure(p))),
    { title: "Reading", style: "left", cell: reading },
  ];
  return card(`Differences from ${DATA.models[0]}`, "Paired on the rows that both models scored.", table(columns, rows));
}

function worstTable(rows) {
  const numbers = [column("Actual", "actual"), column("Predicted", "predicted"), column("Error", "error")];
  const columns = [textColumn("Rank", "rank"), MODEL_COLUMN, textColumn("Id", "id"), ...numbers];
  return card("Worst rows", "The error is the actual value less the prediction.", table(columns, rows, { sortBy: "Rank" }));
}

function classesTable(rows) {
  const scores = [column("Precision", "precision"), column("Recall", "recall"), column("F1", "f1")];
  const columns = [textColumn("Class", "class"), MODEL_COLUMN, column("Size", "size"), ...scores];
  const about = "Precision is n/a for a class that is never predicted, and recall for one that never occurs.";
  return card("Classes", about, table(columns, rows, { sortBy: "Class" }));
}

function metricsTable(rows, segment) {
  const names = Object.keys(DATA.declared).filter((name) => rows.some((row) => row.metric === name));
  const values = DATA.models.map((model) => ({
    title: SEVERAL ? model : "Value",
    cell: (name) => estimate(rows.find((row) => row.metric === name && row.model === model)),
  }));
  const meaning = { title: "Meaning", style: "prose", cell: (name) => DATA.declared[name].summary };
  return card(`All metrics: ${segment}`, "", table([{ title: "Metric", style: "left", cell: String }, ...values, meaning], names, { whole: true }));
}

function segmentsTable(slicing, segments, choose) {
  const rows = segments.flatMap((segment) => {
    const metrics = rowsOf(segment, "metrics");
    return DATA.models.map((model, index) => {
      const own = Object.fromEntries(metrics.filter((row) => row.model === model).map((row) => [row.metric, row]));
      return { segment, model, index, own };
    });
  });
  const name = ({ segment }) => {
    const status = ["", "warn", "fail"][segment.trouble];
    const label = segment.charted ? button(segment.name, () => choose(segment)) : segment.name;
    return element("span", "", label, status && element("span", `tag ${status}`, status));
  };
  const metrics = ["rows", ...DATA.headlines].map((metric) => {
    const better = DATA.declared[metric].better;
    const value = (row) => row.own[metric]?.value ?? null;
    const key = (row) => (better === "zero" && value(row) !== null ? Math.abs(value(row)) : value(row));
    return { title: metric, cell: (row) => estimate(row.own[metric]), key, worst: better === "higher" && metric !== "rows" ? 1 : -1 };
  });
  const columns = [{ title: "Segment", style: "left", cell: name, key: (row) => row.segment.name }, MODEL_COLUMN, ...metrics];
  return card(`By ${slicing}`, "", table(columns, rows, { sortBy: DATA.headlines[0] || "rows" }));
}
