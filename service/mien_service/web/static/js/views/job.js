// One job: its progress while it runs, and then its result.

import { getWithRetry } from "../api.js";
import { createButton, setChildren, h, createNotices } from "../dom.js";
import { formatCount, formatJobOptions, getJobSubtitle, getJobTitle } from "../format.js";
import { createErrorNotice } from "../components/error-notice.js";
import { isFinished, createJobActions, createStatusLine } from "../components/job-controls.js";
import { createModelCard } from "../components/model-card.js";
import { restoreRecording } from "../local-files.js";
import { createEmotionResult } from "../result/emotion.js";
import { createStressResult } from "../result/stress.js";
import { createStudyResult } from "../study/result.js";
import { openFormWithFiles, openFormWithJob } from "./start.js";

const REMEDIES = {
  no_video_stream:
    "Mien reads faces, not voices. Export the recording again with its video, or choose the camera's own file.",
  not_video: "If another program plays this file, export it from there as MP4.",
  undecodable: "If another program plays this file, export it from there as MP4.",
  fps_required: "Enter the frame rate under More options.",
};

export function createJobView({ signal, id, query, state, restoreScroll }) {
  const errors = createErrorNotice();
  const [heading, body, liveRegion] = [
    h(".heading"),
    h(".stack"),
    h("p.unseen", { role: "status" }),
  ];
  const fetchJobResource = (route, headers) =>
    getWithRetry(`v1/jobs/${id}${route}`, { signal, headers }, errors.show);

  function renderHeading(job) {
    const onDeleted = () => location.replace("#/jobs");
    const createLink = (jobId, text) => jobId && [" · ", h("a", { href: `#/jobs/${jobId}` }, text)];
    const links = [
      createLink(job.source_job, "earlier result"),
      createLink(job.parent_job, "its study"),
    ];
    const options = formatJobOptions(job);
    const optionList = h(
      "ul.options",
      { "aria-label": "Options" },
      (options.length ? options : ["default options"]).map((text) => h("li.badge", text)),
    );
    document.title = `${getJobTitle(job)} · Mien`;
    setChildren(
      heading,
      h("div", h("h1", getJobTitle(job)), h("small", getJobSubtitle(job), links), optionList),
      h(".actions", createJobActions(job, errors, { onDeleted })),
    );
  }

  async function pollUntilFinished(job) {
    const [status, detail] = [createStatusLine(), h("p.muted")];
    const hint = h("small", "The job goes on if you leave this page. You will find it under Jobs.");
    renderHeading(job);
    setChildren(body, h(".card.empty.stack.waiting", status.element, detail, hint));
    while (!isFinished(job)) {
      status.update(job);
      setChildren(detail, describeProgress(job));
      job = await fetchJobResource("", { Prefer: "wait=1" });
    }
    return job;
  }

  /** An hour has about 100,000 rows, so the timeline renders incrementally, page by page. */
  async function showResult(job) {
    const isStress = job.kind === "stress";
    const context = {
      errors,
      signal,
      event: parseEvent(query),
      openFormWithFiles,
      openFormWithJob,
    };
    const view = isStress
      ? createStressResult(job, context)
      : createEmotionResult(job, await fetchJobResource("/tracks"), context);
    setChildren(body, createNotices(job.result.warnings), view.element);
    view.element.dataset.rows = "loading";
    for (let cursor = ""; cursor !== null;) {
      const page = await fetchJobResource(`/frames?limit=5000&cursor=${cursor}`);
      cursor = page.next_cursor;
      view.addRows(page.frames, cursor === null);
    }
    view.element.dataset.rows = "loaded";
  }

  errors.runAction(async () => {
    let job = await fetchJobResource("");
    if (!isFinished(job)) job = await pollUntilFinished(job);
    await restoreRecording(job);
    signal.throwIfAborted();
    renderHeading(job);
    setChildren(
      liveRegion,
      `The job has ${job.status === "cancelled" ? "been cancelled" : job.status}.`,
    );
    if (job.status !== "succeeded") setChildren(body, createUnsuccessfulCard(job));
    else if (["emotion", "stress"].includes(job.kind)) await showResult(job);
    else if (job.kind === "study") {
      setChildren(body, createStudyResult(job, { signal, state }));
      restoreScroll();
    } else
      setChildren(
        body,
        createModelCard(job.result, errors),
        h("p", h("a", { href: "#/" }, "Choose it under Model"), " in your next analysis."),
      );
  });
  return h(".stack", heading, errors.element, body, liveRegion);
}

/** Returns the study event that the URL selects, as `{ name, start, end, track }`, or null. */
function parseEvent(query) {
  const [start, end, track] = ["start", "end", "track"].map((name) => parseFloat(query.get(name)));
  if (!Number.isFinite(start)) return null;
  return { name: query.get("event") ?? "", start, end: end > start ? end : Infinity, track };
}

function describeProgress(job) {
  if (job.held) return "It starts when all of its files have been uploaded.";
  if (job.status === "queued") return "It starts when a worker is free.";
  if (job.kind === "study") return "Analysing the recordings.";
  if (job.frames) return `${formatCount(job.frames, "frame")} so far.`;
  return job.kind === "import" ? "Checking the model." : "Reading the frames.";
}

function createUnsuccessfulCard(job) {
  const remedy = REMEDIES[job.error?.code];
  return h(
    ".card.empty.stack",
    h("h2", job.error ? "This job failed" : "This job was cancelled"),
    job.error && h("p.notice.error", { role: "alert" }, job.error.detail),
    remedy && h("p.muted", remedy),
    createRetryControl(job),
  );
}

function createRetryControl(job) {
  const createLink = (href, text) => h("a.button.primary", { href }, text);
  if (job.source_job) return createLink(`#/jobs/${job.source_job}`, "Back to the earlier result");
  if (!["emotion", "stress"].includes(job.kind))
    return createLink(job.kind === "study" ? "#/study" : "#/models", "Back to the form");
  return createButton(".primary", () => openFormWithJob(job), "Change the file or options");
}
