// Outcomes and breakdowns: on each card, and in a table where clusters can be compared.

const MIX_VALUES = 3;
const COMPARED_VALUES = 24;
const PERIODS = ["day", "week", "month"];
const WITHHELD = "It would tell of too few persons, by itself or by subtraction";
const valueName = (value) => (value === null ? "other" : value || "(none)");

function outcomeText(number, kind) {
  if (kind === "time") return duration(number);
  if (kind === "rate") return number > 0.995 ? percent(number) : `${+(100 * number).toPrecision(2)}%`;
  return (Math.abs(number) < 100 ? +number.toPrecision(3) : Math.round(number)).toLocaleString("en", { maximumSignificantDigits: 15 });
}

function outcome(name, { mean, low, high, sequences, withheld }, overall) {
  const text = (number) => outcomeText(number, overall.kind);
  const all = overall.mean !== null && aside(`vs ${text(overall.mean)}`);
  const figure = mean !== null ? el("b", text(mean)) : withheld ? titled(aside("withheld"), WITHHELD) : aside("none");
  const interval = low !== null && aside(` (${text(low)} to ${text(high)})`);
  const among = overall.kind === "time" && mean !== null && aside(` in ${count(sequences)}`);
  const label = el("span", name, interval && titled(interval, "The 95% interval of the mean"), among);
  return el("li.measure", label, titled(el("span.figures", figure, all), "The mean here, and in all sequences"));
}

function mix(entries, overall) {
  const everywhere = new Map(overall.map((entry) => [entry.value, entry.mix]));
  const known = entries.filter(({ value }) => value !== null).sort((one, other) => other.mix - one.mix);
  const lines = known.slice(0, MIX_VALUES).map(({ value, mix }) =>
    measure(valueName(value), mix, percent(mix), everywhere.has(value) && aside(`vs ${percent(everywhere.get(value))}`)));
  return lines.length ? lines : [el("li", titled(aside("withheld"), WITHHELD))];
}

function figures({ outcomes = {}, by = {} }, data) {
  const lines = Object.entries(outcomes).map(([name, each]) => outcome(name, each, data.outcomes[name]));
  const fields = Object.keys(by).filter((field) => !PERIODS.includes(field));
  return [part("Outcomes", lines), ...fields.map((field) => part(`By ${field}`, mix(by[field], data.by[field])))].flat();
}

function breakdown(field, everyone, clusters) {
  const known = everyone.filter(({ value }) => value !== null);
  const inOrder = PERIODS.includes(field);
  const columns = inOrder ? known.slice(-COMPARED_VALUES) : known.slice(0, COMPARED_VALUES);
  const heading = el("h3", `By ${field}`);
  if (!columns.length) return [heading, note("No value is shared by enough persons, or there are too many values.")];
  const row = ({ cluster, name, by }) => {
    const shares = new Map(by[field].map(({ value, share }) => [value, share]));
    const absent = shares.size && !shares.has(null) ? 0 : null;
    const cells = columns.map(({ value }) => shares.get(value) ?? absent).map((share) =>
      styled(el("td", share === null ? "" : percent(share)), { "--share": share ?? 0 }));
    return coloured(el("tr", el("th", el("div.label", named(cluster, name))), cells), cluster);
  };
  const heads = el("tr.heads", el("th"), columns.map(({ value }) => el("th", valueName(value))));
  const sizes = el("tr.heads", el("th", "sequences"), columns.map(({ sequences }) => el("th", count(sequences))));
  const rest = known.length > columns.length && note(`The ${inOrder ? "latest" : "commonest"} ${columns.length} of ${count(known.length)}.`);
  return [heading, el("div.scroll", el("table", heads, clusters.map(row), sizes)), rest];
}

function breakdowns({ by = {}, clusters }) {
  return Object.entries(by).flatMap(([field, everyone]) => breakdown(field, everyone, clusters));
}
