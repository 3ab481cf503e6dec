// Building the page. Text only ever goes in as text nodes and attribute values.

export const $ = (selector) => document.querySelector(selector);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace a container's children, keeping the keyboard on the control with the same `data-key`. */
export function fill(container, children) {
  const focused = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...children);
  if (!focused) return;
  const controls = [...container.querySelectorAll("[data-key]:not(:disabled)")];
  const same = controls.find((control) => control.dataset.key === focused);
  (same ?? controls[0])?.focus({ preventScroll: true });
}

export function checkbox(key, label, checked, onchange, attributes = {}) {
  const box = html("input", { type: "checkbox", "data-key": key, checked, onchange, ...attributes });
  return html("label", {}, box, html("span", { title: label }, label));
}

export function setOptions(select, pairs, chosen) {
  select.replaceChildren(...pairs.map(([value, label]) => html("option", { value }, label)));
  if (pairs.some(([value]) => value === chosen)) select.value = chosen;
}

export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*[ ,])/, (first) => first.toUpperCase());

/** Show a message in its place, or hide that place if there is none. */
export function tell(place, message) {
  (place.querySelector("p") ?? place).textContent = message ? sentence(message) : "";
  place.hidden = !message;
}
