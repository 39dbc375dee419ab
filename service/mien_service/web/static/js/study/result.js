// A finished study: the group figure, the summary, and the form that changes its events.

import { getJson, postForm } from "../api.js";
import {
  createDescriptionList,
  createField,
  createNotices,
  createSelect,
  h,
  setChildren,
} from "../dom.js";
import { createErrorNotice } from "../components/error-notice.js";
import { createDownloadMenu } from "../components/job-controls.js";
import { KIND_LABELS, formatCount, formatEntries, formatNumber, getJobTitle } from "../format.js";
import { createGroupFigure } from "./figure.js";
import { FILE_COLUMNS, ManifestTable } from "./manifest-table.js";
import { createSummaryCard, hasChanges } from "./summary-table.js";

const MAX_GROUP_COUNT = 24;

/** `state` keeps the selections, so that Back from a recording restores them. */
export function createStudyResult(job, { signal, state }) {
  const { result } = job;
  const failedCount = result.summary.filter(({ error }) => error).length;
  const failureNotice = `${formatCount(failedCount, "line")} failed. The summary gives the causes.`;
  return h(
    ".study.stack",
    createNotices(failedCount ? [failureNotice, ...result.warnings] : result.warnings),
    result.events.length > 0 &&
      createFigureCard(job, signal, (state.figure ??= getDefaultSelection(result))),
    createSummaryCard(result, (state.summary ??= {})),
    createRedefinitionCard(job, signal),
    createDetailsCard(result),
  );
}

const countValues = (values) => new Set(values).size;

/** For emotion, the first event after the baseline and the expression that is strongest in it. */
function getDefaultSelection({ events, measures, summary, lines, options }) {
  const event = events.find((name) => name.toLowerCase() !== "baseline") ?? events[0];
  const records = summary.filter((_, index) => lines[index].event === event);
  const computeTotal = (name) =>
    records.reduce((total, record) => total + record[`${name}_mean`], 0);
  const expressions = measures.filter(
    ({ name, unit }) => unit === "probability" && name !== "neutral",
  );
  const [measure] = expressions.length
    ? expressions.sort((a, b) => computeTotal(b.name) - computeTotal(a.name))
    : measures;
  return { event, measures: measure.name, split_by: options.split_by ?? "", relative: false };
}

function createFigureCard(job, signal, selection) {
  const { result } = job;
  const errors = createErrorNotice();
  const [figure, downloads] = [h("figure.group-figure"), h("div")];
  let [course, requestController] = [null, null];

  function draw() {
    const measure = result.measures.find(({ name }) => name === selection.measures);
    if (course && figure.clientWidth)
      setChildren(figure, createGroupFigure(course, measure, figure.clientWidth));
  }

  function loadCourse() {
    const route = `v1/studies/${job.id}`;
    const query = new URLSearchParams(Object.entries(selection).filter(([, value]) => value));
    const entries = ["png", "svg"].map((format) => [
      `${route}/figure.${format}?${query}`,
      "Figure",
      format.toUpperCase(),
    ]);
    setChildren(downloads, createDownloadMenu(entries, errors, "Figure"));
    requestController?.abort();
    requestController = new AbortController();
    const requestSignal = AbortSignal.any([signal, requestController.signal]);
    [course, figure.ariaBusy] = [null, "true"];
    errors.runAction(async () => {
      try {
        course = await getJson(`${route}/timecourse?${query}`, { signal: requestSignal });
      } finally {
        if (!requestSignal.aborted) setChildren(figure).ariaBusy = null;
      }
      draw();
    });
  }

  function onchange({ target }) {
    selection[target.name] = target.type === "checkbox" ? target.checked : target.value;
    loadCourse();
  }

  const createChoice = (label, name, values, firstEntries = []) =>
    createField(
      label,
      createSelect(
        { name, onchange },
        [...firstEntries, ...values.map((value) => [value, value])],
        selection[name],
      ),
    );
  const splitColumns = result.manifest_columns.filter(
    (name) =>
      name === selection.split_by ||
      (![...FILE_COLUMNS, "event", "start", "end"].includes(name) &&
        countValues(result.summary.map((record) => record[name])) <= MAX_GROUP_COUNT),
  );
  const observer = new ResizeObserver(() => requestAnimationFrame(draw));
  observer.observe(figure);
  signal.addEventListener("abort", () => observer.disconnect());
  loadCourse();
  return h(
    ".card.stack",
    h(
      ".heading",
      h(
        "div",
        h("h2", "Group figure"),
        h("small", "The mean over subjects with its 95% interval. Each faint line is a subject."),
      ),
      downloads,
    ),
    h(
      ".figure-controls",
      createChoice("Event", "event", result.events),
      createChoice(
        "Measure",
        "measures",
        result.measures.map(({ name }) => name),
      ),
      // The server applies the study's own split to a request that names none.
      createChoice(
        "Split by",
        "split_by",
        splitColumns,
        result.options.split_by ? [] : [["", "Nothing"]],
      ),
      hasChanges(result) &&
        h(
          "label.check",
          h("input", { type: "checkbox", name: "relative", checked: selection.relative, onchange }),
          "Relative to baseline",
        ),
    ),
    errors.element,
    figure,
  );
}

function createRedefinitionCard(job, signal) {
  const { manifest_columns: columns, summary } = job.result;
  const [errors, table] = [createErrorNotice(), new ManifestTable()];
  // The summary prefixes a manifest's column whose name it needs itself.
  const getOriginalName = (name) => {
    const stem = name.replace(/^manifest_/, "");
    return job.result.columns.includes(stem) && !columns.includes(stem) ? stem : name;
  };
  const fillTable = () =>
    table.columns.length ||
    table.setContent(
      columns.map(getOriginalName),
      summary.map((record) => columns.map((name) => record[name] ?? "")),
    );
  const submit = h("button.primary", "Summarise again");

  async function redefineStudy() {
    const body = new FormData();
    body.append("manifest", table.toFile(`${getJobTitle(job)}.csv`));
    const { id } = await postForm(`v1/studies/${job.id}/redefine`, body);
    if (!signal.aborted) location.hash = `#/jobs/${id}`;
  }

  const onsubmit = (event) => {
    event.preventDefault();
    errors.runAction(redefineStudy, submit);
  };
  const hint = h(
    "small",
    "This makes a new study from the stored analyses. Nothing is uploaded again.",
  );
  return h(
    "details.card.more",
    { ontoggle: fillTable },
    h("summary", "Edit subjects and events"),
    h("form.stack", { onsubmit }, table.element, errors.element, h(".actions", submit, hint)),
  );
}

function createDetailsCard({ analysis, lines, events, models, detectors, options }) {
  const appliedOptions = analysis === "stress" ? { ...options, min_quality: null } : options;
  return h(
    ".card.stack",
    createDescriptionList({
      Analysis: KIND_LABELS[analysis],
      Subjects: formatNumber(countValues(lines.map(({ subject }) => subject))),
      Recordings: formatNumber(countValues(lines.map(({ file }) => file))),
      Events: formatNumber(events.length),
      Model: models.join(", ") || null,
      Detector: detectors.join(", ") || null,
    }),
    h("small", `Options in force: ${formatEntries(appliedOptions).join(" · ")}`),
  );
}
