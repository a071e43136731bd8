// Redrawing changes the elements that are there, so that scroll, focus and selection stay.

// An element with a key is matched wherever it has moved to, and the others in their order.
function keyed(element, key) {
  element.dataset.key = key;
  return element;
}

function patchChildren(parent, fresh) {
  const spare = Map.groupBy(parent.childNodes, likeness);
  const wanted = [...fresh.childNodes].map((node) => {
    const old = spare.get(likeness(node))?.shift();
    return old ? patch(old, node) : node;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const likeness = (node) => `${node.nodeName} ${node.classList?.[0]} ${node.dataset?.key}`;

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = fresh.style.cssText; // the policy forbids the attribute
    else old.setAttribute(name, fresh.getAttribute(name));
  }
  patchChildren(old, fresh);
  return old;
}

// A browser drops the focus and the selection from an element that moves, as cards do.
function keepingPlace(redraw) {
  const selection = getSelection();
  const ends = () => [selection.anchorNode, selection.anchorOffset, selection.focusNode, selection.focusOffset];
  const [focused, before, selected] = [document.activeElement, ends(), !selection.isCollapsed];
  redraw();
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  const [anchor, start, focus, end] = before;
  if (selected && anchor.isConnected && focus.isConnected && ends().some((each, at) => each !== before[at])) {
    const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
    selection.setBaseAndExtent(anchor, within(anchor, start), focus, within(focus, end));
  }
}

function show(id, ...content) {
  const place = document.getElementById(id);
  patchChildren(place, el("div", ...content));
  place.closest(".panel")?.toggleAttribute("hidden", !place.hasChildNodes());
}
