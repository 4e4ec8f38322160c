// The pieces that the page is made of. Strings only ever become text nodes, never markup.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export const quiet = (text) => element("span", "quiet", text);
export const heading = (...children) => element("div", "heading", ...children);
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const scaled = bytes / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

// Rounds down, so that 100% means all of it.
export const percent = (part, whole) => `${whole ? Math.floor((100 * part) / whole) : 100}%`;

// `parts` holds the bytes of each colour.
export function bar(whole, parts) {
  const spans = Object.entries(parts).map(([colour, bytes]) => {
    const span = element("span", colour);
    span.style.width = `${whole ? (100 * bytes) / whole : 0}%`;
    return span;
  });
  return element("div", "bar", ...spans);
}

// Leaves what has not changed alone, so that a selection in it survives.
export function show(parent, ...children) {
  const next = parent.cloneNode(false);
  next.append(...children);
  if (!next.isEqualNode(parent)) parent.replaceChildren(...next.childNodes);
}

// A canvas knows no CSS variables.
export const colourOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// Clears a canvas, and gives it a pixel for each of the screen's.
export function startDrawing(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}
