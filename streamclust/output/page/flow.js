// The flow through the first steps: ribbons in SVG, under labels that are ordinary text.

const FLOW_PIXELS = 240; // the height of all the sequences together
const LABEL_PIXELS = 17;
const NODE_GAP_PIXELS = 7;

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// `out` is where the node's next ribbon will leave it.
function stacked(nodes, scale) {
  let next = 0;
  return nodes.map((node) => {
    const top = next;
    const height = node.sequences * scale;
    next += Math.max(height, LABEL_PIXELS) + NODE_GAP_PIXELS;
    return { ...node, top, height, out: top, bottom: next, text: node.items.join(" + ") || node.kind };
  });
}

function ribbons(sources, targets, step, scale) {
  const [left, middle, right] = [step - 1, step - 0.5, step];
  return targets.flatMap((target) => {
    let into = target.top;
    return target.from.flatMap((size, index) => {
      if (!size) return [];
      const source = sources[index];
      const [from, to, height] = [source.out, into, size * scale];
      source.out += height;
      into += height;
      const d = `M${left} ${from} C${middle} ${from} ${middle} ${to} ${right} ${to} v${height}
        C${middle} ${to + height} ${middle} ${from + height} ${left} ${from + height} z`;
      const title = shape("title", {}, `${source.text} → ${target.text}: ${plural(size, "sequence")}`);
      return shape("path", { d, class: `to-${target.kind}` }, title);
    });
  });
}

function flow({ flow, sequences }) {
  if (!flow.flat().some(({ kind }) => kind === "step")) {
    return note("Too few persons share any whole step. Fold items into classes with --groups, or read Items by step.");
  }
  const scale = FLOW_PIXELS / sequences;
  const columns = flow.map((nodes) => stacked(nodes, scale));
  const height = Math.ceil(Math.max(...columns.map((nodes) => nodes.at(-1).bottom)));
  const paths = columns.flatMap((nodes, step) => ribbons(columns[step - 1], nodes, step, scale));
  const picture = shape("svg", { viewBox: `0 0 ${columns.length} ${height}`, preserveAspectRatio: "none" }, ...paths);
  const box = ({ kind, text, top, height, sequences: size }) => {
    const caption = titled(el("div.caption", el("b", percent(size / sequences)), label(text)), `${count(size)} of ${count(sequences)}`);
    const lines = Math.max(Math.floor(height / LABEL_PIXELS), 1);
    return styled(el(`div.node.is-${kind}`, caption), { top: `${top}px`, "--height": `${height}px`, "--lines": lines });
  };
  const heads = el("div.columns.heads", columns.map((_, step) => el("div", `step ${step + 1}`)));
  const body = el("div.columns", picture, columns.map((nodes) => el("div", nodes.map(box))));
  return el("div.flow", heads, styled(body, { height: `${height}px` }));
}
