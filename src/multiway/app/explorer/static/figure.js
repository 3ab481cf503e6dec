// The library's figure, with a line that tells of the cell under the pointer or the arrow keys.

import { $, html, sentence } from "./dom.js";

const HINT = "Point at a tile for its count, expected value and residual.";
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

const frame = $("#figure");
let marked = null;
let byKeyboard = false;

const tiles = () => [...frame.querySelectorAll("title")].map((title) => title.parentNode);

function mark(tile) {
  marked?.classList.remove("marked");
  marked = tile;
  marked?.classList.add("marked");
  const hint = frame.querySelector("title") ? HINT : "";
  $("#readout").textContent = tile?.firstChild.textContent.replaceAll("\n", " · ") ?? hint;
}

export function showFigure({ svg, image, title, problem }) {
  const before = tiles();
  if (svg) {
    frame.innerHTML = svg; // the library has escaped every label; the XML parser is twice as slow
    frame.style.setProperty("--natural", frame.firstElementChild.getAttribute("width"));
  } else if (image) {
    frame.replaceChildren(html("img", { src: `data:image/svg+xml,${encodeURIComponent(image)}`, alt: title }));
  } else {
    frame.replaceChildren(html("p", {}, problem ? sentence(problem) : ""));
  }
  // The calibrated shading arrives later, and must not take away the place that the keys reached.
  const after = tiles();
  mark((after.length === before.length && after[before.indexOf(marked)]) || null);
}

function point({ target }) {
  byKeyboard = false;
  const tile = target.firstChild?.nodeName === "title" ? target : null;
  if (tile !== marked) mark(tile);
}

// Not "pointerover", which a redraw also sends to a pointer at rest.
frame.addEventListener("pointermove", point);
frame.addEventListener("pointerdown", point);
frame.addEventListener("pointerleave", () => byKeyboard || mark(null));
frame.addEventListener("keydown", (event) => {
  const all = tiles();
  if (!(event.key in STEPS) || !all.length) return;
  event.preventDefault();
  byKeyboard = true;
  mark(all.at(marked ? (all.indexOf(marked) + STEPS[event.key]) % all.length : 0));
  marked.scrollIntoView({ block: "nearest", inline: "nearest" });
});
