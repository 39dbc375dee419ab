// The job list with its filters, refreshed by polling.

import { getWithRetry, sleep } from "../api.js";
import { createButton, createSelect, setChildren, h } from "../dom.js";
import {
  KIND_LABELS,
  METHOD_LABELS,
  formatEntries,
  formatJobOptions,
  formatSpan,
  getJobSubtitle,
  getJobTitle,
} from "../format.js";
import { createErrorNotice } from "../components/error-notice.js";
import {
  STATUS_LABELS,
  isFinished,
  createJobActions,
  createStatusLine,
} from "../components/job-controls.js";
import { getFormData } from "../components/option-fields.js";

const PAGE_SIZE = 50;
const SPAN_KINDS = ["baseline", "calm", "stressed"];

export function createJobListView({ signal, query, state, restoreScroll }) {
  const errors = createErrorNotice();
  const list = h("ul.jobs.card", { hidden: true });
  const empty = h(
    ".card.empty.stack",
    { hidden: true },
    h("h2", "No jobs yet"),
    h(
      "p.muted",
      "Analyses and trainings show here, whether this page, the command or the API began them.",
    ),
    h("a.button.primary", { href: "#/" }, "Analyse a video"),
  );
  const noMatch = h("p.card.empty.muted", { hidden: true }, "No job matches these filters.");
  const olderJobsButton = createButton("", () => refresh(state.pageCount++), "Show older jobs");
  olderJobsButton.hidden = true;
  state.pageCount ??= 1;
  let [rows, refresh] = [new Map(), () => {}];
  const filters = createFilterForm(query, () => {
    query = new URLSearchParams(getFormData(filters));
    history.replaceState(history.state, "", query.size ? `#/jobs?${query}` : "#/jobs");
    state.pageCount = 1;
    refresh();
  });

  async function loadJobs(filterQuery) {
    const jobs = [];
    let cursor = "";
    for (let page = 0; page < state.pageCount && cursor !== null; page++) {
      const route = `v1/jobs?limit=${PAGE_SIZE}&cursor=${cursor}&${filterQuery}`;
      const response = await getWithRetry(route, { signal }, errors.show);
      jobs.push(...response.jobs);
      cursor = response.next_cursor;
    }
    olderJobsButton.hidden = cursor === null;
    return jobs;
  }

  /** Reuses existing row elements, to preserve the focus and any open menu. */
  function renderJobs(jobs) {
    const previousRows = rows;
    rows = new Map(
      jobs.map((job) => [
        job.id,
        previousRows.get(job.id) ?? createJobRow(job, errors, () => refresh()),
      ]),
    );
    for (const [id, row] of previousRows) if (!rows.has(id)) row.element.remove();
    jobs.forEach((job, index) => {
      const { element, update } = rows.get(job.id);
      update(job);
      if (list.children[index] !== element)
        list.insertBefore(element, list.children[index] ?? null);
    });
    list.hidden = !jobs.length;
    empty.hidden = jobs.length > 0 || query.size > 0;
    noMatch.hidden = jobs.length > 0 || !query.size;
  }

  async function pollJobs() {
    for (let isFirstLoad = true; !signal.aborted; isFirstLoad = false) {
      const refreshRequested = new Promise((resolve) => (refresh = resolve));
      try {
        const jobs = await loadJobs(query);
        renderJobs(jobs);
        if (isFirstLoad) restoreScroll();
        await Promise.race([refreshRequested, sleep(jobs.every(isFinished) ? 5 : 1)]);
      } catch (error) {
        errors.show(error);
        await refreshRequested;
        errors.show(null);
      }
    }
  }

  pollJobs();
  return h(
    ".stack",
    h(".heading", h("h1", "Jobs"), filters),
    errors.element,
    list,
    empty,
    noMatch,
    h(".actions", olderJobsButton),
  );
}

function createFilterForm(query, oninput) {
  const createFilter = (name, label, anyLabel, labels) =>
    createSelect(
      { name, "aria-label": label },
      [["", anyLabel], ...Object.entries(labels)],
      query.get(name),
    );
  return h(
    "form.filters",
    { role: "search", oninput, onsubmit: (event) => event.preventDefault() },
    h("input", {
      type: "search",
      name: "search",
      value: query.get("search"),
      placeholder: "Name or metadata",
      "aria-label": "Search",
      autocomplete: "off",
    }),
    createFilter("status", "Status", "Any status", STATUS_LABELS),
    createFilter("kind", "Kind", "Any kind", KIND_LABELS),
  );
}

/** Returns what tells `job` from others of the same file: its method, spans, options and metadata. */
function describeJob(job) {
  const { summary } = job;
  const spanKinds = SPAN_KINDS.filter((kind) => summary?.[kind].length);
  const spans = Object.fromEntries(spanKinds.map((kind) => [kind, summary[kind].map(formatSpan)]));
  const options = formatJobOptions({ ...job, options: { ...job.options, ...spans } });
  return [METHOD_LABELS[summary?.method], ...options, ...formatEntries(job.metadata)]
    .filter(Boolean)
    .join(" · ");
}

function createJobRow(initialJob, errors, refresh) {
  const [status, errorDetail, actions] = [createStatusLine(), h("small.why"), h(".actions")];
  const [link, label, description] = [
    h("a", { href: `#/jobs/${initialJob.id}` }),
    h("span.badge"),
    h("small.description"),
  ];
  const title = h(
    "div",
    link,
    label,
    h("small", getJobSubtitle(initialJob)),
    description,
    errorDetail,
  );
  let wasFinished;

  function update(job) {
    status.update(job);
    if (link.textContent !== getJobTitle(job)) link.textContent = getJobTitle(job);
    if (wasFinished === isFinished(job)) return;
    wasFinished = isFinished(job);
    const hadFocus = actions.contains(document.activeElement);
    setChildren(
      label,
      job.summary && (job.summary.label ?? (job.kind === "stress" ? "no verdict" : "no face")),
    );
    setChildren(description, describeJob(job));
    setChildren(errorDetail, job.error?.detail);
    setChildren(
      actions,
      createJobActions(job, errors, { onCancelled: refresh, onDeleted: refresh }),
    );
    if (hadFocus) link.focus();
  }

  return { element: h("li", title, status.element, actions), update };
}
