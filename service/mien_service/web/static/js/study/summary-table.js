// A study's summary as a sortable table, with a link from each line to its recording.

import { createButton, createRadioGroup, h, setChildren, setChildrenKeepingFocus } from "../dom.js";
import { compareText, formatNumber, formatPercent } from "../format.js";
import { FILE_COLUMNS } from "./manifest-table.js";

const LINES_PER_PAGE = 200;

/** Whether any line has a change from its subject's baseline. */
export const hasChanges = ({ summary, measures }) =>
  summary.some((record) => measures.some(({ name }) => record[`${name}_change`] != null));

/** `state` keeps the statistic, the order and the number of lines shown. */
export function createSummaryCard(result, state) {
  const table = h("table.grid.sortable", { "aria-label": "Summary" });
  const moreButton = createButton("", () => {
    state.shownCount += LINES_PER_PAGE;
    render();
  });
  state.shownCount ??= LINES_PER_PAGE;

  /** Returns `{ name, title, format }` for each column. The manifest's columns have no `format`. */
  const listColumns = () => [
    ...result.manifest_columns.map((name) => ({ name, title: name })),
    { name: "valid_fraction", title: "valid", format: formatPercent },
    ...result.measures.map(({ name }) => ({
      name: `${name}_${state.statistic}`,
      title: name,
      format: formatValue,
    })),
  ];

  function createHeader({ name, title, format }) {
    const isSorted = state.sortTitle === title;
    const onclick = () => {
      Object.assign(state, {
        sortTitle: title,
        isDescending: isSorted ? !state.isDescending : Boolean(format),
      });
      render();
    };
    const order = isSorted && (state.isDescending ? "descending" : "ascending");
    return h(
      format ? "th.number" : "th",
      { scope: "col", "aria-sort": order },
      h(
        "button",
        { type: "button", onclick, title: name, "aria-label": `Sort by ${title}` },
        title,
      ),
    );
  }

  function createLine(index, columns) {
    const [record, line] = [result.summary[index], result.lines[index]];
    const linkColumn = FILE_COLUMNS.find((name) => record[name]);
    const cells = columns
      .filter(({ format }) => !(format && record.error))
      .map(({ name, format }) => {
        const value = record[name];
        if (format) return h("td.number", value == null ? "–" : format(value));
        return h(
          "td",
          name === linkColumn && line.job
            ? h("a", { href: formatEventUrl(line, record) }, value)
            : value,
        );
      });
    return h(
      "tr",
      cells,
      record.error &&
        h("td.error", { colspan: columns.length - cells.length }, h("span", record.error)),
    );
  }

  function render() {
    const columns = listColumns();
    const sortName = columns.find(({ title }) => title === state.sortTitle)?.name;
    const indices = [...result.summary.keys()];
    if (sortName)
      indices.sort((a, b) =>
        compareCells(result.summary[a][sortName], result.summary[b][sortName], state.isDescending),
      );
    const lines = indices.slice(0, state.shownCount).map((index) => createLine(index, columns));
    setChildrenKeepingFocus(
      table,
      h("thead", h("tr", columns.map(createHeader))),
      h("tbody", lines),
    );
    const remainingCount = indices.length - lines.length;
    setChildren(moreButton, `Show more (${formatNumber(remainingCount)} left)`).hidden =
      !remainingCount;
  }

  const labels = { mean: "Mean", peak: "Peak", ...(hasChanges(result) && { change: "Change" }) };
  const statistics = createRadioGroup("Statistic", labels, (statistic) => {
    state.statistic = statistic;
    render();
  });
  statistics.select(state.statistic ?? "mean");
  const hint =
    "Select a heading to sort, or a recording to see it at that event." +
    (labels.change ? " A change is from the subject's baseline." : "");
  return h(
    ".card.stack",
    h(".heading", h("div", h("h2", "Summary"), h("small", hint)), statistics.element),
    h(".scroll", { tabindex: 0 }, table),
    moreButton,
  );
}

const formatValue = (value) =>
  value
    .toFixed(Math.abs(value) < 10 ? 3 : 1)
    .replace(/^-(?=[0.]+$)/, "")
    .replace("-", "−");

function formatEventUrl({ job, event, start, end }, { track }) {
  const parameters = Object.entries({ event, start, end, track }).filter(
    ([, value]) => value != null,
  );
  return `#/jobs/${job}?${new URLSearchParams(parameters)}`;
}

/** Empty cells come last in either order. A manifest's cells are text, but may hold numbers. */
function compareCells(a, b, isDescending) {
  const [isFirstEmpty, isSecondEmpty] = [a, b].map((value) => value == null || value === "");
  if (isFirstEmpty || isSecondEmpty) return isFirstEmpty - isSecondEmpty;
  const difference = Number(a) - Number(b);
  return (Number.isNaN(difference) ? compareText(a, b) : difference) * (isDescending ? -1 : 1);
}
