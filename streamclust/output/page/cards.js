// A card for each cluster, and lists of patterns.

function measure(text, share, ...figures) {
  const bar = styled(el("span.bar"), { "--share": share ?? 0 });
  return el("li.measure", el("span", text), el("span.figures", figures), bar);
}

const aside = (text) => el("span.aside", text);
const part = (title, lines) => lines.length > 0 && [el("h3", title), el("ul", lines)];
const times = (lift) => aside(`${lift.toFixed(lift < 10 ? 1 : 0)}×`);
const trait = ({ pattern, support, lift }) => measure(pattern, support, percent(support), times(lift));

function path({ items, support }) {
  const steps = items.map((item) => el("span.step", item));
  return el("li.path", steps, aside(`${percent(support)} follow it`));
}

function lack({ item, support, overall }) {
  const here = support === null ? "few or none" : percent(support);
  const figures = el("span.figures", here, aside(`vs ${percent(overall)}`));
  return el("li.measure", el("span", item), titled(figures, "Here, and in all sequences"));
}

function rule({ rule, support, precision }) {
  return measure(rule, support, percent(support), aside(`${percent(precision)} precise`));
}

function stability(score) {
  const word = score >= 0.75 ? "stable" : score >= 0.5 ? "fairly stable" : "unstable";
  const text = el(score < 0.5 ? "span.doubt" : "span", `${word} (${score.toFixed(2)})`);
  return titled(text, "How well fresh fits on resamples find this cluster again, from 0 to 1");
}

function card(cluster, data) {
  const facts = [
    cluster.size !== null && el("span", plural(cluster.size, "sequence")),
    cluster.open !== undefined && titled(el("span", `${cluster.open === null ? "few or none" : count(cluster.open)} open now`), "By their latest provisional answer"),
    cluster.outdated && el("span.doubt", "not counted since it was edited"),
    cluster.sample && cluster.sample !== cluster.size && el("span", `patterns of a sample of ${count(cluster.sample)}`),
    cluster.length !== null && titled(el("span", plural(cluster.length, "event")), "The median"),
    cluster.duration !== null && titled(el("span", duration(cluster.duration)), "The median"),
    cluster.stability !== null && stability(cluster.stability),
  ];
  const share = cluster.share !== null && el("span.share", percent(cluster.share));
  const article = el(
    "article.card",
    el("h2", named(cluster.cluster, cluster.name), share),
    el("p.facts", facts),
    figures(cluster, data),
    cluster.withheld && note(whyWithheld(data)),
    part("Rules", cluster.rules.map(rule)),
    part(cluster.paths.length > 1 ? "Typical paths" : "Typical path", cluster.paths.map(path)),
    part("Stands out for", cluster.patterns.map(trait)),
    part("Lacks", cluster.lacks.map(lack)),
    part("Ends at", cluster.endings.map(trait)),
  );
  return choosing(Object.assign(article, { tabIndex: 0 }), String(cluster.cluster));
}

function unassigned({ unassigned, closed }) {
  if (!unassigned) return false;
  const heading = el("h2", named("other", "no cluster"), el("span.share", percent(unassigned / closed)));
  const facts = el("p.facts", el("span", plural(unassigned, "sequence")));
  return el("article.card", heading, facts, note("The model knows nothing in these. Look at their items with streamclust inspect, or fit a new model."));
}

function cards(data) {
  const { clusters, feed } = data;
  if (!clusters.length) return note(whyNoClusters(data));
  return [[...clusters].sort((one, other) => other.share - one.share).map((each) => card(each, data)), unassigned(feed)];
}

function topPatterns(patterns) {
  const lines = patterns.map(({ pattern, support }) => measure(pattern, support, percent(support)));
  return lines.length ? el("ul", lines) : note("No pattern is shared by enough persons.");
}

function risingPatterns({ rising, compared: { split, until, follow_up } }, feed) {
  const lines = rising.map(({ pattern, support, before }) => {
    const from = aside(`from ${before === null ? "few or none" : percent(before)}`);
    return measure(pattern, support, percent(support), from);
  });
  const followed = follow_up === null ? "" : ` Each is followed for its first ${duration(follow_up)}.`;
  return [
    note(`Sequences that started from ${moment(split, 600, feed)} to ${moment(until, 600, feed)}, against earlier ones.${followed}`),
    lines.length ? el("ul", lines) : note("Nothing has risen by more than chance would explain."),
  ];
}

function cohorts(found) {
  const lines = found.map(({ items, sequences, measured }) =>
    measure(items.join(", "), sequences / measured, count(sequences), aside(`of ${count(measured)}`)));
  return lines.length > 0 && el("ul", lines);
}
