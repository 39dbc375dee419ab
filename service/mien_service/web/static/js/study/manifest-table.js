// An editable manifest: one line for each event in each recording.

import { createButton, createIconButton, h, setChildren, setChildrenKeepingFocus } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";

export const FILE_COLUMNS = ["video", "rgb", "thermal"];
const EVENT_COLUMNS = ["event", "start", "end"];
const STANDARD_COLUMNS = ["subject", ...EVENT_COLUMNS];
const LINES_PER_PAGE = 100;

export class ManifestTable {
  columns = [];
  /** Each is an array of strings, parallel to `columns`. */
  rows = [];
  #shownCount = LINES_PER_PAGE;
  #table = h("table.grid.editable", { "aria-label": "Events" });
  #counts = h("small", { role: "status" });
  #moreButton = createButton("", () => this.#update(() => (this.#shownCount += LINES_PER_PAGE)));
  #copyButton = createButton(
    "",
    () => this.#update(() => this.#copyFirstEvents()),
    "Give all the first one's events",
  );
  #columnName = h("input", {
    "aria-label": "New column",
    placeholder: "New column",
    autocomplete: "off",
    onkeydown: (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      this.#addNamedColumn();
    },
  });
  element = h(
    ".stack",
    h(".scroll", this.#table),
    h(
      ".heading",
      this.#counts,
      h(
        ".actions",
        this.#moreButton,
        this.#copyButton,
        this.#columnName,
        createButton("", () => this.#addNamedColumn(), "Add column"),
      ),
    ),
  );

  /** `isMissing(path)` marks the cells whose file is absent, and `onChange()` follows each edit. */
  constructor({ isMissing = () => false, onChange = () => {} } = {}) {
    Object.assign(this, { isMissing, onChange });
  }

  setContent(columns, rows) {
    this.#update(() => {
      [this.columns, this.rows, this.#shownCount] = [[...columns], rows, LINES_PER_PAGE];
      for (const name of STANDARD_COLUMNS) this.#addColumn(name);
    });
  }

  /** Adds a line for each of `records`, which hold cells by column name. */
  addLines(records) {
    this.#update(() => {
      this.rows = [
        ...this.rows,
        ...records.map((record) => this.columns.map((name) => record[name] ?? "")),
      ];
    });
  }

  /** Returns the distinct, non-empty cells of the columns `names`. */
  getValues(names) {
    return [...new Set(this.rows.flatMap((row) => this.#getCells(row, names)))].filter(Boolean);
  }

  /** Returns the table as a CSV file, without the standard columns that are empty. */
  toFile(name) {
    const isUsed = this.columns.map(
      (column) => !STANDARD_COLUMNS.includes(column) || this.getValues([column]).length > 0,
    );
    const formatLine = (cells) =>
      cells
        .filter((_, index) => isUsed[index])
        .map((cell) => `"${cell.replaceAll('"', '""')}"`)
        .join(",");
    return new File([[this.columns, ...this.rows].map(formatLine).join("\r\n"), "\r\n"], name, {
      type: "text/csv",
    });
  }

  #getCells(row, names) {
    return row.filter((_, index) => names.includes(this.columns[index]));
  }

  #addColumn(name) {
    if (this.columns.some((column) => column.toLowerCase() === name.toLowerCase())) return;
    this.columns.push(name);
    for (const row of this.rows) row.push("");
  }

  #addNamedColumn() {
    const name = this.#columnName.value.trim();
    this.#columnName.value = "";
    if (name) this.#update(() => this.#addColumn(name));
    else this.#columnName.focus();
  }

  #groupByRecording() {
    return [
      ...Map.groupBy(this.rows, (row) => this.#getCells(row, FILE_COLUMNS).join("\n")).values(),
    ];
  }

  /** Recordings that already have several lines, or times, keep them. */
  #copyFirstEvents() {
    const [template, ...others] = this.#groupByRecording();
    const copyEvents = (row) =>
      template.map((source) =>
        this.columns.map((name, index) => (EVENT_COLUMNS.includes(name) ? source : row)[index]),
      );
    this.rows = [
      ...template,
      ...others.flatMap((rows) => (this.#hasEvents(rows) ? rows : copyEvents(rows[0]))),
    ];
  }

  #hasEvents(rows) {
    return rows.length > 1 || this.#getCells(rows[0], ["start", "end"]).some(Boolean);
  }

  #update(change) {
    change();
    const header = h(
      "tr",
      h("th", h("span.unseen", "Line")),
      this.columns.map((name) => h("th", { scope: "col" }, name)),
      h("td"),
    );
    const lines = this.rows
      .slice(0, this.#shownCount)
      .map((row, index) => this.#createLine(row, index));
    setChildrenKeepingFocus(this.#table, h("thead", header), h("tbody", lines));
    const remainingCount = this.rows.length - lines.length;
    setChildren(this.#moreButton, `Show more (${formatNumber(remainingCount)} left)`).hidden =
      !remainingCount;
    this.#handleEdit();
  }

  #handleEdit() {
    const [first, ...others] = this.#groupByRecording();
    const recordingCount = first ? others.length + 1 : 0;
    this.#copyButton.hidden =
      !first || !this.#hasEvents(first) || others.every((rows) => this.#hasEvents(rows));
    this.#counts.textContent = `${formatCount(this.rows.length, "line")} in ${formatCount(recordingCount, "recording")}`;
    this.onChange();
  }

  #createLine(row, rowIndex) {
    const number = rowIndex + 1;
    const cells = this.columns.map((name, index) => {
      const isFile = FILE_COLUMNS.includes(name);
      const markMissing = () =>
        (input.ariaInvalid = isFile && row[index] && this.isMissing(row[index]) ? "true" : null);
      const input = h("input", {
        value: row[index],
        "aria-label": `${name}, line ${number}`,
        placeholder: { start: "0", end: "the end" }[name],
        autocomplete: "off",
        oninput: () => {
          row[index] = input.value;
          markMissing();
          this.#handleEdit();
        },
      });
      markMissing();
      return h(isFile ? "td.file" : "td", input);
    });
    const addEvent = () => {
      const copy = this.columns.map((name, index) =>
        EVENT_COLUMNS.includes(name) ? "" : row[index],
      );
      this.#update(() => {
        this.rows.splice(number, 0, copy);
        this.#shownCount++;
      });
      this.#table.querySelector(`[aria-label="event, line ${number + 1}"]`)?.focus();
    };
    const buttons = [
      createIconButton("plus", `Add an event after line ${number}`, addEvent),
      createIconButton("trash", `Remove line ${number}`, () =>
        this.#update(() => this.rows.splice(rowIndex, 1)),
      ),
    ];
    return h("tr", h("th", { scope: "row" }, number), cells, h("td.buttons", buttons));
  }
}
