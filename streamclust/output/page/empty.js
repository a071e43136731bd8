// Why a part of the page has nothing to show, and what to do about it.

const tooFew = ({ min_keys }) => `fewer than ${plural(min_keys, "person")}`;
const LOWER_IT = "lower --min-keys if the data is not sensitive";

function whyNoClusters({ feed }) {
  if (feed.state === "replay") return "There are no clusters: no sequence was left to fit. See what was skipped.";
  const start = "There are no clusters yet";
  if (!feed.records) return `${start}: no record has come. Check that the topic of --topic is being written to.`;
  if (sum(Object.values(feed.skipped)) >= feed.records) {
    return `${start}: every record was skipped. Run streamclust inspect on the topic to see why.`;
  }
  return `${start}: the first fit waits for --first-fit-at sequences, or for --first-fit-after. To begin with clusters, give --model.`;
}

const whyWithheld = (data) =>
  `This cluster has ${tooFew(data)}, so a description could identify them. Use more data or a smaller -k, or ${LOWER_IT}.`;

const whyNoneClosed = () =>
  "No sequence has closed here yet. One closes when its key has been quiet for --gap, or at an --end-item.";

function whyNoViews(data, id) {
  if (id !== "all" && !data.clusters.some(({ cluster }) => String(cluster) === id)) {
    return `There is no cluster ${id} now. Lineage says what became of it; choose another, or all clusters.`;
  }
  if (!data.clusters.length) return "The views come with the first clusters.";
  if (!data.feed.closed && !data.views.all) return whyNoneClosed();
  return `The closed sequences here are of ${tooFew(data)}. Use more data, or ${LOWER_IT}.`;
}

const whyNoShares = (data) =>
  data.feed.closed ? `Each period has ${tooFew(data)}. Use more data, or ${LOWER_IT}.` : whyNoneClosed();
