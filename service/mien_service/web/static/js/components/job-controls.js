// A job's status line and action buttons, shared by the job list and the job view.

import { downloadFile, postForm, deleteResource } from "../api.js";
import { deleteLocalFiles } from "../local-files.js";
import { createButton, setChildren, h, createIcon, createIconButton } from "../dom.js";
import { getJobTitle, formatPercent } from "../format.js";
import { confirmDeletion } from "./confirm-dialog.js";

export const STATUS_LABELS = {
  queued: "Waiting",
  running: "Running",
  succeeded: "Done",
  failed: "Failed",
  cancelled: "Cancelled",
};
const EXPORTS = {
  "frames.csv": ["Rows", "CSV"],
  "result.json": ["Result and rows", "JSON"],
  "segments.vtt": ["Segments", "WebVTT"],
  "annotations.eaf": ["Annotations", "ELAN"],
  "openface.csv": ["Rows for OpenFace scripts", "CSV"],
  "plot.png": ["Plot", "PNG"],
  "plot.svg": ["Plot", "SVG"],
  "annotated.mp4": ["Annotated video", "MP4"],
};
const STUDY_EXPORTS = {
  "files/summary.csv": ["Summary", "CSV"],
  "files/timecourse.csv": ["Time course", "CSV"],
  "files/frames.csv": ["Frame rows", "CSV"],
  "files/frames.parquet": ["Frame rows", "Parquet"],
  "files/dictionary.csv": ["Data dictionary", "CSV"],
  "study.zip": ["All files", "ZIP"],
};

export const isFinished = (job) => !["queued", "running"].includes(job.status);

/** Returns the element and its `update(job)` function. */
export function createStatusLine() {
  const [text, bar] = [h("span"), h("progress", { "aria-label": "Progress" })];
  const element = h("div", text, bar);
  function update(job) {
    const progressText = job.status === "running" ? ` ${formatPercent(job.progress)}` : "";
    element.className = `status ${job.status}`;
    setChildren(text, STATUS_LABELS[job.status] + progressText);
    Object.assign(bar, { value: job.progress, hidden: isFinished(job) });
  }
  return { element, update };
}

export function createJobActions(job, errors, { onCancelled = () => {}, onDeleted }) {
  const route = `v1/jobs/${job.id}`;
  const cancelJob = ({ currentTarget }) =>
    errors.runAction(async () => onCancelled(await postForm(`${route}/cancel`)), currentTarget);
  const deleteJob = () =>
    errors.runAction(async () => {
      const consequence = ["training", "import"].includes(job.kind)
        ? "A model that it has stored stays under Models."
        : "Its result, rows and files leave the server for good.";
      if (!(await confirmDeletion(`the job for ${getJobTitle(job)}`, consequence))) return;
      await deleteResource(route);
      await deleteLocalFiles(job.id);
      onDeleted();
    });
  if (job.parent_job) return createDownloadMenu(listExports(job), errors);
  return [
    isFinished(job)
      ? createDownloadMenu(listExports(job), errors)
      : createButton("", cancelJob, "Cancel"),
    createIconButton("trash", "Delete", deleteJob),
  ];
}

/** Returns `[route, title, format]` for each export that `job` has. */
function listExports(job) {
  const toEntries = (prefix, exports) =>
    Object.entries(exports).map(([name, labels]) => [`${prefix}/${job.id}/${name}`, ...labels]);
  if (job.kind === "study")
    return job.status === "succeeded" ? toEntries("v1/studies", STUDY_EXPORTS) : [];
  if (!["emotion", "stress"].includes(job.kind)) return [];
  const exports = { ...EXPORTS };
  if (!job.options.annotate) delete exports["annotated.mp4"];
  if (job.kind === "stress") delete exports["openface.csv"];
  const entries = toEntries("v1/jobs", exports);
  if (job.status === "cancelled" && job.frames) return entries.slice(0, 1);
  return job.status === "succeeded" ? entries : [];
}

/** A menu of `entries`, each `[route, title, format]`, or false if there are none. */
export function createDownloadMenu(entries, errors, label = "Download") {
  const summary = h("summary.button", createIcon("download"), label);
  const items = entries.map(([route, title, format]) => {
    const downloadExport = () => {
      closeMenu(summary.parentElement);
      errors.runAction(() => downloadFile(route), summary);
    };
    return h("li", createButton(".quiet", downloadExport, title, " ", h("small", format)));
  });
  const onkeydown = (event) => event.key === "Escape" && closeMenu(event.currentTarget);
  return items.length > 0 && h("details.menu", { onkeydown }, summary, h("ul", items));
}

function closeMenu(menu) {
  menu.open = false;
  menu.firstChild.focus();
}

for (const type of ["pointerdown", "keyup"]) {
  addEventListener(type, ({ target }) => {
    for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  });
}
