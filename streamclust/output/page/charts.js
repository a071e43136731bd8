// Charts, as tables and boxes: these wrap and scale with the page, and their text stays text.

const MOST_GAPS = 12; // empty periods drawn in a row, so that one wrong date cannot fill the chart

function shares({ width, periods, names }, feed) {
  if (!periods.length) return false;
  const name = (id) => names[id] ?? id;
  const when = (time) => moment(time, width, feed);
  const gaps = (from, to) => {
    const length = Math.min(Math.max(Math.floor((to - from) / width) - 1, 0), MOST_GAPS);
    return Array.from({ length }, () => el("div.period"));
  };
  const totals = periods.map(({ total }) => total);
  const columns = periods.map(({ at, sizes }, index) => {
    const slices = Object.entries(sizes).map(([id, size]) => {
      const slice = styled(coloured(el("div"), id), { flex: size });
      return titled(slice, `${when(at)}\n${name(id)}: ${count(size)}, ${percent(size / totals[index])}`);
    });
    const volume = styled(el("div.volume"), { "--share": totals[index] / Math.max(...totals) });
    const column = el("div.period", el("div.stack", slices), titled(volume, plural(totals[index], "sequence")));
    return [column, ...gaps(at, periods[index + 1]?.at ?? feed.now ?? at)];
  });
  const ids = Object.keys(Object.assign({}, ...periods.map(({ sizes }) => sizes)));
  const every = feed.timed ? duration(width) : plural(width, "row");
  const zone = feed.timed && feed.state === "replay" ? " Times are UTC." : "";
  return [
    note(`Sequences by when they ended, ${every} to a column. The grey bars are their number.${zone}`),
    el("div.periods", columns),
    el("p.axis", el("span", when(periods[0].at)), el("span", when(feed.now ?? periods.at(-1).at + width))),
    el("p.legend", ids.map((id) => named(id, name(id)))),
  ];
}

function cell(size, total, kind = "td") {
  if (!size) return el(kind);
  const box = el(kind, percent(size / total).replace("%", ""));
  return titled(styled(box, { "--share": size / total }), `${count(size)} of ${count(total)}`);
}

// A path is told by its end, so that is the part to keep.
const label = (text) => titled(el(text.startsWith("/") ? "div.label.tail" : "div.label", el("bdi", text)), text);

function steps({ sequences, items, steps }) {
  const line = (name, column) => {
    const kind = ["td.other", "td.ended"][column - items.length];
    const cells = steps.map((sizes) => cell(sizes[column], sequences, kind));
    return el("tr", el(kind ? "th.aside" : "th", label(name)), cells);
  };
  const heads = steps.map((_, step) => el("th", String(step + 1)));
  return el("table", el("tr.heads", el("th", "step"), heads), [...items, "other", "ended"].map(line));
}

function transitions({ items, transitions, totals }) {
  const heads = [...items, "other", "ended"].map((name) => el("th.upright", label(name)));
  const line = (name, row) => {
    const sizes = transitions[row];
    const kind = (column) => (column < items.length ? "td" : "td.other");
    const cells = sizes.map((size, column) => cell(size, totals[row], kind(column)));
    return el("tr", el(row < items.length ? "th" : "th.aside", label(name)), cells);
  };
  return el("table", el("tr.heads", el("th", "from ↓ to →"), heads), [...items, "other"].map(line));
}

function lineage({ changes, names, width }, feed) {
  const verbs = { birth: "appeared", split: "split from", merge: "merged into", retirement: "retired",
    sleep: "went dormant", wake: "came back", rename: "was renamed", pin: "was pinned", reset: "was reset" };
  const cluster = (id) => id !== null && named(id, names[id]);
  const alike = Map.groupBy(changes, ({ model, kind, other }) => `${model} ${kind} ${other}`);
  const lines = [...alike.values()].reverse().map((group) => {
    const [{ at, model, kind, other, edit }] = group;
    const time = edit ? `edited${at ? ` ${moment(at, 600, { ...feed, timed: true })}` : ""}` : at === null ? "undated" : moment(at, width, feed);
    const when = aside(`${time}, model ${model}`);
    return el("li.change", when, group.map((each) => cluster(each.cluster)), el("em", verbs[kind]), cluster(other));
  });
  return lines.length > 0 && el("ul.changes", lines);
}
