// Labelled bars that show the scores at the playhead and serve as the charts' legend.

import { h, createSwatch } from "../dom.js";

/** `entries` are `[name, colour]`. Signed values run from -1 to 1, others from 0 to 1. */
export function createScoreBars(entries, format, isSigned = false) {
  const rows = entries.map(([name, colour]) => ({
    name: h("span.name", createSwatch(colour), name),
    bar: h("i", { "--colour": colour }),
    value: h("span.value"),
  }));
  const cells = rows.map(({ name, bar, value }) => [name, h("span.bar", bar), value]);

  function update(values) {
    rows.forEach(({ bar, value }, index) => {
      bar.style.transform = `scaleX(${values[index] || 0})`;
      value.textContent = Number.isNaN(values[index]) ? "–" : format(values[index]);
    });
  }

  return { element: h(isSigned ? ".readout.signed" : ".readout", cells), update };
}
