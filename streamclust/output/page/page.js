// Puts the parts in their places, once for a report and every few seconds for a service.

const POLL_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 10000;
const chosen = () => new URLSearchParams(location.hash.slice(1)).get("cluster") ?? "all";
let latest; // what is drawn
let heard; // the feed of the last answer

function showState(state, text) {
  document.body.dataset.state = state;
  show("state", text);
}

function stateText({ state, quiet, problem }) {
  const text = {
    replay: "Replay report",
    live: "Live",
    interrupted: "Interrupted",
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
    return typeof figure === "number" && keyed(el("div", el("dt", name, why), el("dd", count(figure))), name);
  });
}

// A click on this element chooses the cluster.
function choosing(element, id) {
  element.dataset.choose = id;
  element.setAttribute(element.matches("button") ? "aria-pressed" : "aria-current", id === chosen());
  return keyed(coloured(element, id), id);
}

function choice({ views, clusters, feed }) {
  const button = (id, content) => choosing(Object.assign(el("button", content), { value: id }), id);
  const each = clusters.map(({ cluster, name }) => button(String(cluster), named(cluster, name)));
  const sequences = views.all?.sequences;
  const sampled = sequences < feed.closed && aside(`The views are of a sample of ${plural(sequences, "sequence")}.`);
  return [button("all", "All clusters"), ...each, sampled];
}

function chosenName({ clusters }) {
  const cluster = clusters.find((each) => String(each.cluster) === chosen());
  return cluster && named(cluster.cluster, cluster.name);
}

function origin({ input, settings }) {
  if (!input) return false;
  const flags = settings.length ? settings.map((text) => el("code", text)) : "the defaults";
  return el("p.settings", "Input: ", el("code", input), "Settings: ", flags);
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
  const view = Object.hasOwn(data.views, chosen()) && data.views[chosen()];
  const name = chosenName(data);
  show("input", data.input);
  show("chosen", name && el("button", name, " ↓"));
  show("feed", health(data));
  show("clusters", cards(data));
  show("breakdowns", breakdowns(data));
  show("shares", shares(data.history, data.feed) || note(whyNoShares(data)));
  show("choice", choice(data));
  const parts = view && {
    flow: flow(view),
    steps: steps(view),
    transitions: transitions(view),
    top: topPatterns(view.top),
    rising: risingPatterns(view, data.feed),
  };
  for (const id of ["flow", "steps", "transitions", "top", "rising"]) {
    show(id, parts ? coloured(el("div.view", parts[id]), chosen()) : note(whyNoViews(data, chosen())));
  }
  show("cohorts", cohorts(data.cohorts ?? []));
  show("lineage", lineage(data.history, data.feed));
  show("about", origin(data), about(data));
}

// A service that restarts or rebalances has nothing for a while, and the page would collapse.
function isRecovering({ views, feed }) {
  return latest?.views.all && !views.all && (feed.problem || feed.started !== latest.feed.started);
}

function receive(data) {
  heard = data.feed;
  if (isRecovering(data)) {
    const text = `${stateText(heard)}. Shown as of ${moment(latest.feed.now, 1, heard)}`;
    return showState(heard.state === "stalled" ? "stalled" : "interrupted", text);
  }
  showState(heard.state, stateText(heard));
  keepingPlace(() => draw((latest = data)));
}

// After a reload the browser cannot do it, as the page is empty until the first answer.
function resumeScroll() {
  addEventListener("pagehide", () => sessionStorage.setItem("scroll", scrollY));
  scrollTo(0, +sessionStorage.getItem("scroll"));
}

async function poll() {
  let data;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
    data = await (await fetch("api/clusters", { signal })).json();
  } catch {
    const since = heard ? ` since ${moment(heard.now, 1, heard)}` : "";
    showState("stalled", `No answer from the service${since}`);
  }
  setTimeout(poll, POLL_MILLISECONDS);
  if (!data) return;
  const isFirst = !latest;
  receive(data);
  if (isFirst) resumeScroll();
}

function choose({ target }) {
  const element = target.closest("[data-choose]");
  if (!element) return;
  const isCard = element.matches(".card");
  if (isCard && !getSelection().isCollapsed && element.contains(getSelection().anchorNode)) return;
  const id = element.dataset.choose;
  location.hash = `cluster=${isCard && id === chosen() ? "all" : id}`;
  keepingPlace(() => draw(latest));
}

addEventListener("click", choose);
addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches(".card") && choose(event));
addEventListener("hashchange", () => latest && keepingPlace(() => draw(latest)));
document.getElementById("chosen").addEventListener("click", () => document.getElementById("choice").scrollIntoView());

const embedded = JSON.parse(document.getElementById("data").textContent);
if (embedded) receive(embedded);
else poll();
