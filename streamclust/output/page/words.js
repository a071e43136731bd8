// Elements, numbers and colours. Strings only ever become text nodes, and never markup.

function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

function styled(element, styles) {
  for (const [name, value] of Object.entries(styles)) element.style.setProperty(name, value);
  return element;
}

const titled = (element, title) => Object.assign(element, { title });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return share < 1 && share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`;
}

function duration(seconds) {
  const units = [["days", 86400], ["h", 3600], ["min", 60]];
  const [unit, size] = units.find(([, size]) => seconds >= 1.5 * size) ?? ["s", 1];
  return `${+(seconds / size).toFixed(seconds < 10 * size ? 1 : 0)} ${unit}`;
}

// A report is in UTC, so that it reads the same everywhere. The live page is in local time.
function moment(time, width, feed) {
  if (!feed.timed) return `row ${count(time)}`;
  const live = feed.state !== "replay";
  const format = { timeZone: live ? undefined : "UTC" };
  if (!live || width >= 600) format.dateStyle = "medium";
  if (width < 86400) format.timeStyle = width < 60 ? "medium" : "short";
  return new Date(1000 * time).toLocaleString("en-GB", format);
}

// Hues a golden angle apart, so that an id keeps its colour and neighbours never look alike.
function coloured(element, id) {
  if (Number.isNaN(+id)) return element;
  const colour = `oklch(${[0.64, 0.68, 0.73][id % 3]} 0.14 ${(255 + 137.5 * id) % 360})`;
  return styled(element, { "--colour": colour });
}

const badge = (id) => coloured(el("span.badge", id === "other" ? "·" : String(id)), id);
const named = (id, name) => el("span.named", badge(id), el("span", name));
const note = (text) => el("p.note", text);
