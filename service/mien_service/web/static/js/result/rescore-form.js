// Marking spans on a stress timeline, and scoring the recording again with them.

import { getJson } from "../api.js";
import { createButton, createRadioGroup, createField, h, createSwatch } from "../dom.js";
import { createErrorNotice } from "../components/error-notice.js";
import { getFormData, createModelField } from "../components/option-fields.js";
import { formatSpan } from "../format.js";
import { getLocalFiles, setLocalFiles } from "../local-files.js";
import { BLUE, GREEN, VERMILION } from "./colours.js";

const SPAN_KINDS = {
  baseline: { title: "Baseline", colour: GREEN, example: "0-30" },
  calm: { title: "Calm", colour: BLUE, example: "0-60, 200-260" },
  stressed: { title: "Stressed", colour: VERMILION, example: "1:30-2:30" },
};
const WAIT_SECONDS = 20;
const TIME_PATTERN = String.raw`(?:\d+:)*\d*\.?\d+`;
const SPAN_PATTERN = new RegExp(
  String.raw`(${TIME_PATTERN})\s*s?\s*(?:-|–|\.\.|to)\s*(${TIME_PATTERN})`,
  "g",
);

const parseTime = (time) => time.split(":").reduce((total, part) => total * 60 + Number(part), 0);

/** The text inputs are the only state, so spans can be typed or dragged. */
export function createRescoreForm(job, signal, onChange) {
  const errors = createErrorNotice();
  const inputs = {};
  for (const [name, { example }] of Object.entries(SPAN_KINDS)) {
    const value = (job.options[name] ?? job.result[name].map(formatSpan)).join(", ");
    inputs[name] = h("input", {
      name,
      value,
      placeholder: `such as ${example}`,
      autocomplete: "off",
      oninput: onChange,
    });
  }
  const model = createModelField("stress", "None");
  model.selectModelOf(job);
  const threshold = h("input", {
    name: "threshold",
    value: job.options.threshold,
    placeholder: "default",
    inputmode: "decimal",
  });
  const thresholdUnit =
    job.result.thermal_unit === "celsius" ? "°C of cooling" : "fraction of contrast";
  const createSpanField = (name) =>
    createField(`${SPAN_KINDS[name].title} spans, in seconds`, inputs[name]);
  const baselineFields = [
    createSpanField("baseline"),
    createField(`Threshold (${thresholdUnit})`, threshold),
    model.element,
  ];
  const calibrationFields = [createSpanField("calm"), createSpanField("stressed")];
  const hint = h("small");
  const clearButton = createButton("", clearSpans);
  let activeKind;

  const titles = Object.entries(SPAN_KINDS).map(([name, { title, colour }]) => [
    name,
    [createSwatch(colour), title],
  ]);
  const kindSelector = createRadioGroup("What a drag marks", Object.fromEntries(titles), (kind) => {
    activeKind = kind;
    clearButton.textContent = `Clear ${kind}`;
    for (const element of baselineFields) element.hidden = kind !== "baseline";
    for (const element of calibrationFields) element.hidden = kind === "baseline";
    hint.textContent =
      kind === "baseline"
        ? "Drag across the timeline where the person was at rest."
        : "Drag across the timeline to add spans. Mark both calm and stressed ones.";
    onChange();
  });
  const getActiveKinds = () => (activeKind === "baseline" ? ["baseline"] : ["calm", "stressed"]);

  /** A drag replaces the baseline, but adds to the calm or stressed spans. */
  function addSpan(span) {
    const [start, end] = formatSpan(span).split("-");
    if (start === end) return;
    const existing = activeKind === "baseline" ? "" : inputs[activeKind].value.trim();
    inputs[activeKind].value = [existing, formatSpan(span)].filter(Boolean).join(", ");
    onChange();
  }

  const getSpans = () =>
    getActiveKinds().flatMap((label) =>
      [...inputs[label].value.matchAll(SPAN_PATTERN)].map(([, start, end]) => ({
        start: parseTime(start),
        end: parseTime(end),
        label,
        colour: SPAN_KINDS[label].colour,
      })),
    );

  function clearSpans() {
    inputs[activeKind].value = "";
    onChange();
  }

  /** With no spans, the server would fall back to the baseline method. */
  function checkSpans() {
    if (activeKind === "baseline") return;
    const missingKinds = getActiveKinds().filter((kind) => !inputs[kind].value.match(SPAN_PATTERN));
    if (missingKinds.length)
      throw new Error(
        `Calibration needs both calm and stressed spans. Mark a ${missingKinds.join(" and a ")} span, or choose Baseline.`,
      );
  }

  /** Waits for the job, so that a failure leaves the spans here to be corrected. */
  async function rescore() {
    checkSpans();
    const body = new URLSearchParams(getFormData(element));
    const newJob = await getJson(`v1/jobs/${job.id}/rescore`, {
      method: "POST",
      body,
      headers: { Prefer: `wait=${WAIT_SECONDS}` },
    });
    if (newJob.error) throw new Error(newJob.error.detail);
    setLocalFiles(newJob.id, getLocalFiles(job));
    if (!signal.aborted) location.hash = `#/jobs/${newJob.id}`;
  }

  function onsubmit(event) {
    event.preventDefault();
    errors.runAction(rescore, submit);
  }

  const submit = h("button.primary", "Rescore");
  const element = h(
    "form.rescore.stack",
    { onsubmit, "aria-label": "Rescore" },
    h(".actions", kindSelector.element, hint),
    h(".row", baselineFields, calibrationFields, h(".actions", clearButton, submit)),
    errors.element,
  );
  getJson("v1/models", { signal }).then(({ models }) => model.setModels(models), errors.show);
  const initialise = () =>
    kindSelector.select(job.result.method === "calibrated" ? "calm" : "baseline");
  return { element, addSpan, getSpans, initialise };
}
