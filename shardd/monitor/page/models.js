// Draws each model's map. A layer is a column: its dense part on top, and its experts below.
// model_map.h describes the JSON.

import {
  bar,
  colourOf,
  count,
  element,
  heading,
  percent,
  quiet,
  show,
  size,
  startDrawing,
} from "./view.js";

const LETTERS = {
  r: { colour: "ram", words: "in RAM" },
  d: { colour: "disk", words: "on disk" },
  p: { colour: "part", words: "partly cached" },
  "-": { colour: "cold", words: "not cached" },
};
// Far above any real model. They keep an odd one from freezing the tab.
const MOST = { stacks: 16, layers: 512, shards: 48 };
const OPEN_AT_FIRST = 4;
const PIXELS = {
  narrowestColumn: 8,
  widestColumn: 72,
  dense: 28,
  tallestExpert: 12,
  experts: 300,
  gap: 4,
  axis: 20,
};

const list = document.getElementById("models");
const tip = document.getElementById("tip");
let views = new Map();

const tiersOf = (warmth) => ({ ram: warmth.ram_bytes, disk: warmth.warm_bytes - warmth.ram_bytes });
const lettersOf = (layer) => layer.experts.map((run) => run.tiers).join("");
const mostExperts = (layers) => Math.max(...layers.map((layer) => lettersOf(layer).length));
const shares = ({ bytes, ram_bytes, disk_bytes }) =>
  `${percent(ram_bytes, bytes)} in RAM, ${percent(disk_bytes, bytes)} on disk`;

// Columns that do not fit go on in a band below. Within a column, experts wrap like words.
function layOut(layers, width) {
  const bands = Math.ceil(layers.length / Math.max(Math.floor(width / PIXELS.narrowestColumn), 1));
  const perBand = Math.ceil(layers.length / bands);
  const column = Math.min(width / perBand, PIXELS.widestColumn);
  const inner = column - (column > 16 ? 3 : 2);
  const experts = mostExperts(layers);
  const across = Math.max(Math.round(Math.sqrt((experts * inner) / PIXELS.experts)), 1);
  const down = Math.ceil(experts / across);
  const cell = {
    width: inner / across,
    height: Math.min(Math.max(Math.floor(PIXELS.experts / down), 1), PIXELS.tallestExpert),
  };
  if (down > PIXELS.experts) cell.height = PIXELS.experts / down;
  const expertsTop = PIXELS.dense + PIXELS.gap;
  const band = (experts ? expertsTop + down * cell.height : PIXELS.dense) + PIXELS.axis;
  return { perBand, column, inner, across, cell, expertsTop, band, height: bands * band };
}

function drawStack(canvas, layers) {
  const plan = layOut(layers, canvas.clientWidth);
  const { perBand, column, inner, across, cell, expertsTop, band } = plan;
  const pen = startDrawing(canvas, plan.height);
  const colours = Object.fromEntries(
    ["ram", "disk", "part", "cold", "quiet"].map((name) => [name, colourOf(name)]),
  );
  // Edges fall on whole pixels, or small cells would blur into colours that mean nothing.
  const snap = (position) => Math.round(position * devicePixelRatio) / devicePixelRatio;
  const fill = (colour, x, y, width, height) => {
    pen.fillStyle = colours[colour];
    pen.fillRect(snap(x), snap(y), snap(x + width) - snap(x), snap(y + height) - snap(y));
  };
  const seam = Math.min(cell.width, cell.height) >= 5 ? 1 : 0;
  const labelEvery = [1, 2, 5, 10].find((step) => step * column >= 30);
  pen.font = "11px system-ui, sans-serif";

  layers.forEach((layer, index) => {
    const x = (index % perBand) * column;
    const y = Math.floor(index / perBand) * band;
    if (layer.bytes) {
      for (const [colour, bytes] of [
        ["cold", layer.bytes],
        ["disk", layer.warm_bytes],
        ["ram", layer.ram_bytes],
      ]) {
        const height = (PIXELS.dense * bytes) / layer.bytes;
        fill(colour, x, y + PIXELS.dense - height, inner, height);
      }
    }
    [...lettersOf(layer)].forEach((letter, i) => {
      const width = cell.width - (i % across === across - 1 ? 0 : seam);
      const top = y + expertsTop + Math.floor(i / across) * cell.height;
      fill(LETTERS[letter].colour, x + (i % across) * cell.width, top, width, cell.height - seam);
    });
    const label = layer.name.split(".").at(-1);
    if (index % labelEvery === 0 && x + pen.measureText(label).width <= canvas.clientWidth) {
      pen.fillStyle = colours.quiet;
      pen.fillText(label, x, y + band - 7);
    }
  });
  return plan;
}

// The words for what lies at a point of a map, if anything does.
function describePoint(layers, plan, x, y) {
  const place = Math.floor(x / plan.column);
  const layer = place < plan.perBand && layers[Math.floor(y / plan.band) * plan.perBand + place];
  if (!layer) return null;
  const below = (y % plan.band) - plan.expertsTop;
  if (below < 0)
    return layer.bytes ? `${layer.name}\n${size(layer.bytes)}: ${shares(layer)}` : null;
  const aside = Math.min(Math.floor((x % plan.column) / plan.cell.width), plan.across - 1);
  let index = Math.floor(below / plan.cell.height) * plan.across + aside;
  for (const { name, first, tiers } of layer.experts) {
    if (index < tiers.length) return `${name}.${first + index}\n${LETTERS[tiers[index]].words}`;
    index -= tiers.length;
  }
  return null;
}

function showTip(text, { clientX, clientY }) {
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = `${Math.max(Math.min(clientX + 12, document.documentElement.clientWidth - tip.offsetWidth - 8), 0)}px`;
  tip.style.top = `${Math.max(clientY - tip.offsetHeight - 10, 0)}px`;
}

function addStack(parent, stack) {
  const layers = stack.layers.slice(0, MOST.layers);
  const experts = mostExperts(layers);
  const caption = `${stack.name}: ${count(stack.layers.length, "layer")}${experts ? `, each with its dense part above and ${count(experts, "expert")} below` : ""}`;
  const canvas = element("canvas");
  canvas.role = "img";
  canvas.ariaLabel = `A map of ${caption}`;
  parent.append(element("figure", "", element("figcaption", "quiet", caption), canvas));
  const plan = drawStack(canvas, layers);
  canvas.onpointermove = canvas.onpointerdown = (event) =>
    showTip(describePoint(layers, plan, event.offsetX, event.offsetY), event);
  canvas.onpointerleave = (event) => showTip(null, event);
}

function describePin({ owner, tier, expires }) {
  const until = new Date(1000 * expires).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
  return element(
    "p",
    "quiet none",
    `Pinned ${tier === "ram" ? "in RAM" : "on disk"} by ${owner} until ${until}`,
  );
}

function drawModel({ details, model }) {
  const [summary, body] = details.children;
  const warmth = `${percent(model.warm_bytes, model.bytes)} of ${size(model.bytes)} warm`;
  const figures = element(
    "span",
    "",
    warmth,
    quiet(` · ${shares(model)}${model.pins.length ? " · pinned" : ""}`),
  );
  show(summary, heading(element("h3", "", model.name), figures), bar(model.bytes, tiersOf(model)));
  if (!details.open) return;

  // Holding the height keeps the page from scrolling while the body is empty.
  body.style.minHeight = `${body.offsetHeight}px`;
  body.replaceChildren();
  for (const stack of model.stacks.slice(0, MOST.stacks)) addStack(body, stack);
  const shard = (one) =>
    element(
      "div",
      "quiet",
      heading(quiet(one.name), size(one.bytes)),
      bar(one.bytes, tiersOf(one)),
    );
  body.append(
    element("div", "shards", ...model.shards.slice(0, MOST.shards).map(shard)),
    ...model.pins.map(describePin),
  );
  const isCut =
    model.shards.length > MOST.shards ||
    model.stacks.length > MOST.stacks ||
    model.stacks.some(({ layers }) => layers.length > MOST.layers);
  if (isCut)
    body.append(
      element("p", "quiet none", "Some shards are left out here. models.json has them all."),
    );
  body.style.minHeight = "";
}

function makeView(isOpen) {
  const view = { details: element("details", "", element("summary"), element("div")) };
  view.details.open = isOpen;
  view.details.ontoggle = () => drawModel(view);
  return view;
}

export function showModels(models) {
  const before = views;
  views = new Map();
  models.forEach((model, index) => {
    const view = before.get(model.name) ?? makeView(index < OPEN_AT_FIRST);
    views.set(model.name, Object.assign(view, { model }));
  });
  const all = [...views.values()].map(({ details }) => details);
  if (!all.length) {
    show(
      list,
      element(
        "p",
        "quiet none",
        "No model has been opened or warmed on this node. Try: shardctl warm MODEL",
      ),
    );
  } else if (
    all.length !== list.children.length ||
    all.some((details, i) => details !== list.children[i])
  ) {
    list.replaceChildren(...all);
  }
  for (const view of views.values()) {
    const text = JSON.stringify(view.model);
    if (text !== view.drawn) drawModel(view);
    view.drawn = text;
  }
}

export function redrawModels() {
  views.forEach(drawModel);
}
