// DOM builders. Strings always become text nodes, so user text is never parsed as markup.

/**
 * Creates an element, in hyperscript notation: `h("p.muted", { hidden: true }, "text", child)`.
 * The attributes are optional; `on…` keys add listeners and `--…` keys set CSS variables.
 */
export function h(selector, ...children) {
  return buildElement("http://www.w3.org/1999/xhtml", selector, children);
}

/** As `h`, for an SVG element. */
export function createSvgElement(selector, ...children) {
  return buildElement("http://www.w3.org/2000/svg", selector, children);
}

function buildElement(namespace, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Replace an element's children. Arrays are flattened; false and null are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** As `setChildren`. The focus, and text being typed, move to the new control with the same label. */
export function setChildrenKeepingFocus(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  setChildren(element, children);
  const controls = focused?.ariaLabel ? element.querySelectorAll("[aria-label]") : [];
  const successor = [...controls].find((control) => control.ariaLabel === focused.ariaLabel);
  if (successor?.type === "text") successor.value = focused.value;
  successor?.focus({ preventScroll: true });
  return element;
}

export function createIcon(name) {
  const use = createSvgElement("use", { href: `static/icons.svg#${name}` });
  return createSvgElement("svg.icon", { "aria-hidden": "true" }, use);
}

export function createButton(style, onclick, ...content) {
  return h(`button${style}`, { type: "button", onclick }, content);
}

export function createIconButton(name, label, onclick, style = ".quiet") {
  return setIconAndLabel(createButton(`${style}.square`, onclick), name, label);
}

export function setIconAndLabel(element, iconName, label) {
  element.title = label;
  element.setAttribute("aria-label", label);
  return setChildren(element, createIcon(iconName));
}

export const createSwatch = (colour) => h("span.swatch", { "--colour": colour });
export const createLegendItem = (style, colour, name) =>
  h(`span.key${style}`, createSwatch(colour), name);
export const createField = (label, ...controls) => h("label.field", label, controls);
export const createNotices = (texts) => texts.map((text) => h("p.notice", text));

/** Creates a `<dl>` from terms and values, skipping null values. */
export function createDescriptionList(entries) {
  const definedEntries = Object.entries(entries).filter(([, value]) => value != null);
  return h(
    "dl.facts",
    definedEntries.map(([term, value]) => h("div", h("dt", term), h("dd", value))),
  );
}

/** A select of `entries`, each `[value, label]`. */
export function createSelect(attributes, entries, selectedValue) {
  return h(
    "select",
    attributes,
    entries.map(([value, label]) =>
      h("option", { value: String(value), selected: value === selectedValue }, label),
    ),
  );
}

/** A checkbox in the shape of a chip. */
export function createToggle(label, attributes) {
  return h("label.toggle", h("input", { type: "checkbox", ...attributes }), label);
}

let radioGroupCount = 0;

/** Radio buttons in a row. `options` maps each value to its label. */
export function createRadioGroup(label, options, onchange) {
  const name = `choice-${radioGroupCount++}`;
  const element = h(
    ".choice",
    { role: "radiogroup", "aria-label": label, onchange: (event) => onchange(event.target.value) },
    Object.entries(options).map(([value, text]) =>
      h("label", h("input", { type: "radio", name, value }), text),
    ),
  );
  const select = (value) => {
    element.querySelector(`[value="${value}"]`).checked = true;
    onchange(value);
  };
  return { element, select };
}
