// Puts the parts in their places, once for a report and every few seconds for a service.

const POLL_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 10000;
const drawn = new Map();
let chosen = "all";
let latest;

// A part that has not changed is left alone, and so keeps its focus, selection and scroll.
function show(id, ...content) {
  const place = document.getElementById(id);
  const fresh = el("div", ...content);
  place.closest(".panel")?.toggleAttribute("hidden", !fresh.hasChildNodes());
  if (drawn.get(id) === fresh.innerHTML) return;
  drawn.set(id, fresh.innerHTML);
  place.replaceChildren(...fresh.childNodes);
}

function showState(state, text) {
  document.body.dataset.state = state;
  show("state", text);
}

function stateText({ state, quiet, problem }) {
  const text = {
    replay: "Replay report",
    live: "Live",
    waiting: "Waiting for events",
    stalled: quiet === null ? "Stalled: no event yet" : `Stalled: no event for ${duration(quiet)}`,
  }[state];
  return problem ? `${text} (${problem})` : text;
}

function health({ feed, drift, model }) {
  const skips = Object.entries(feed.skipped).map(([why, size]) => `${count(size)} ${why}`);
  const figures = {
    records: feed.records,
    skipped: sum(Object.values(feed.skipped)),
    late: feed.late,
    behind: feed.lag,
    open: feed.open,
    sequences: feed.closed,
    outliers: feed.outliers,
    drift,
    model,
  };
  return Object.entries(figures).map(([name, figure]) => {
    const why = name === "skipped" && skips.length > 0 && aside(` (${skips.join(", ")})`);
    return typeof figure === "number" && el("div", el("dt", name, why), el("dd", count(figure)));
  });
}

function choice({ views, clusters, feed }) {
  const button = (id, content) => {
    const element = Object.assign(el("button", content), { value: id });
    element.setAttribute("aria-pressed", id === chosen);
    return id in views && coloured(element, id);
  };
  const each = clusters.map(({ cluster, name }) => button(String(cluster), named(cluster, name)));
  const sequences = views.all?.sequences;
  const sampled = sequences < feed.closed && aside(`The views are of a sample of ${plural(sequences, "sequence")}.`);
  return [button("all", "All clusters"), ...each, sampled];
}

function about({ algorithm, feed, min_keys }) {
  return [
    algorithm && `Clustered by ${algorithm}. `,
    feed.state !== "replay" && "Cards are of a sample, and outcomes of this instance’s whole window. ",
    "A + B is both in one step, A → B is B in the step after A, and A … B is B in any later step. ",
    "A name holds for at least two thirds of its cluster, or says “mixed”. ",
    "3× is three times as common as in all sequences. Events and durations are medians. ",
    `What fewer than ${plural(min_keys, "person")} share is left blank or folded into “other”.`,
  ];
}

function draw(data) {
  if (!(chosen in data.views)) chosen = "all";
  const view = data.views[chosen];
  show("feed", health(data));
  show("clusters", cards(data));
  show("breakdowns", breakdowns(data));
  show("shares", shares(data.history, data.feed));
  show("choice", choice(data));
  const parts = view && {
    steps: steps(view),
    transitions: transitions(view),
    top: topPatterns(view.top),
    rising: risingPatterns(view, data.feed),
  };
  for (const id of ["steps", "transitions", "top", "rising"]) {
    show(id, parts && coloured(el("div.view", parts[id]), chosen));
  }
  show("cohorts", cohorts(data.cohorts ?? []));
  show("lineage", lineage(data.history, data.feed));
  show("about", about(data));
}

function receive(data) {
  showState(data.feed.state, stateText(data.feed));
  draw((latest = data));
}

async function poll() {
  let data;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
    data = await (await fetch("api/clusters", { signal })).json();
  } catch {
    const since = latest ? ` since ${moment(latest.feed.now, 1, latest.feed)}` : "";
    showState("stalled", `No answer from the service${since}`);
  }
  setTimeout(poll, POLL_MILLISECONDS);
  if (data) receive(data);
}

document.getElementById("choice").addEventListener("click", ({ target }) => {
  chosen = target.closest("button")?.value ?? chosen;
  draw(latest);
  document.querySelector("[aria-pressed=true]").focus();
});

const embedded = JSON.parse(document.getElementById("data").textContent);
if (embedded) receive(embedded);
else poll();
