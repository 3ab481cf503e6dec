// The models tried, as a table and as a plot of G² against df.

import { $, fill, html, svg } from "./dom.js";

const BOX = { left: 62, right: 540, top: 22, bottom: 172 };

export function showHistory({ rows }, choose) {
  const cell = (value, attributes = {}) =>
    html("td", value === undefined ? { class: "waiting" } : attributes, String(value ?? "…"));
  fill($("#history tbody"), rows.map((row, place) =>
    html("tr", { "aria-current": row.current && "true" },
      cell(place + 1),
      html("td", { class: "words" },
        html("button", { "data-key": row.model, onclick: () => choose(row.model) }, row.model)),
      [row.g2, row.df, row.p, row.aic].map((value) => cell(value)),
      cell(row.bic, row.best ? { class: "best", title: "The lowest BIC" } : {}),
      [row.versus, row.fall, row.nested].map((value) => cell(value)))));
  $("#history-plot").toggleAttribute("hidden", rows.length < 2);
  fill($("#history-plot"), plot(rows, choose));
}

/** Round numbers from zero to just past `most`. */
function ticks(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 5));
  const step = Math.max(1, [1, 2, 5, 10].find((times) => 5 * times * unit >= most) * unit);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, i) => i * step);
}

function plot(rows, choose) {
  const points = rows.map((row) => row.point);
  const across = ticks(Math.max(1, ...points.map(([df]) => df)));
  const highest = Math.max(across.at(-1), ...points.map(([, g2]) => g2));
  // A bad model's G² can be thousands of times a good one's.
  const squeezed = highest > 10 * across.at(-1);
  const powers = Math.ceil(Math.log10(highest));
  const every = Math.ceil(powers / 6);
  const up = squeezed
    ? [0, ...Array.from({ length: Math.ceil(powers / every) }, (_, i) => 10 ** (every * (i + 1)))]
    : ticks(highest);
  const scale = squeezed ? Math.log1p : (value) => value;
  const x = (df) => BOX.left + ((BOX.right - BOX.left) * df) / across.at(-1);
  const y = (g2) => BOX.bottom - ((BOX.bottom - BOX.top) * scale(g2)) / scale(up.at(-1));
  const through = (pairs) => pairs.map(([df, g2]) => `${x(df)},${y(g2)}`).join(" ");
  const label = (text, left, top, anchor) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const brief = (value) => value.toLocaleString("en", { notation: value < 1e5 ? "standard" : "compact" });
  const diagonal = Array.from({ length: 101 }, (_, i) => Array(2).fill((across.at(-1) * i) / 100));
  return [
    ...up.flatMap((value) => [
      svg("path", { class: "grid", d: `M${BOX.left} ${y(value)}H${BOX.right}` }),
      label(brief(value), BOX.left - 12, y(value) + 4, "end"),
    ]),
    ...across.map((value) => label(brief(value), x(value), BOX.bottom + 21, "middle")),
    label("G²", BOX.left - 12, 11, "end"),
    label("df", (BOX.left + BOX.right) / 2, 208, "middle"),
    label("Dotted: G² = df, as under a true model", BOX.right, 11, "end"),
    svg("polyline", { class: "expected", points: through(diagonal) }),
    svg("polyline", { points: through(points) }),
    ...rows.map(({ point: [df, g2], model, current }, place) =>
      svg("g", { class: current ? "point current" : "point", onclick: () => choose(model) },
        svg("title", {}, model),
        svg("circle", { cx: x(df), cy: y(g2), r: 9 }),
        svg("text", { x: x(df), y: y(g2) }, String(place + 1)))),
  ];
}
