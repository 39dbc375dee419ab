// Formatters for numbers, times and jobs.

export const formatPercent = (fraction, decimals = 0) => `${(fraction * 100).toFixed(decimals)}%`;
export const formatNumber = (value) => value.toLocaleString("en");
export const formatCount = (value, noun) =>
  `${formatNumber(value)} ${noun}${value === 1 ? "" : "s"}`;
export const formatSigned = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

/** `1:05`, `1:05.2` or `1:02:03`. */
export function formatTime(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const secondsText = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours
    ? `${hours}:${String(minutes).padStart(2, "0")}:${secondsText}`
    : `${minutes}:${secondsText}`;
}

export function formatBytes(bytes) {
  const unitIndex = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 3);
  return `${(bytes / 1000 ** unitIndex).toFixed(unitIndex > 1 ? 1 : 0)} ${["bytes", "kB", "MB", "GB"][unitIndex]}`;
}

export function formatDate(text) {
  return new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export const formatDegrees = (value) => `${Math.round(value) || 0}°`.replace("-", "−");
export const formatSpan = (span) => span.map((time) => Number(time.toFixed(1))).join("-");
export const getBaseName = (path) => path.split(/[/\\]/).at(-1);
export const removeSuffix = (path) => path.replace(/(?<=[^/])\.[^./]+$/, "");
export const compareText = new Intl.Collator(undefined, { numeric: true }).compare;

export const KIND_LABELS = {
  emotion: "Emotion",
  stress: "Stress",
  study: "Study",
  training: "Training",
  import: "Import",
};
export const METHOD_LABELS = {
  baseline: "Against a rest span",
  calibrated: "Calibrated on marked spans",
  model: "Trained model",
};

export function getJobTitle({ kind, files, model }) {
  if (kind === "stress") return [files.rgb, files.thermal].filter(Boolean).join(" + ");
  if (kind === "emotion") return files.video ?? "Live session";
  if (kind !== "study") return model ?? kind;
  const name = files.manifest ?? files.data;
  return name ? removeSuffix(name) : formatCount(Object.keys(files).length, "file");
}

export function getJobSubtitle(job) {
  const revision = job.kind === "study" ? "redefined" : "rescored";
  // The end of the id is also in the names of such a job's downloads.
  const suffix = job.source_job ? `, ${revision} (${job.id.slice(-6)})` : "";
  return `${KIND_LABELS[job.kind] ?? job.kind}${suffix} · ${formatDate(job.created_at)}`;
}

/** Returns `name: value` for each option or metadata entry that has a value. */
export function formatEntries(values) {
  const formatValue = (value) =>
    value?.constructor === Object ? JSON.stringify(value) : String(value);
  return Object.entries(values ?? {})
    .map(([name, value]) => [name, [value ?? []].flat().map(formatValue).join(", ")])
    .filter(([, text]) => text)
    .map(([name, text]) => `${name}: ${text}`);
}

/** Returns the options that `job` was submitted with, and its model's pinned version. */
export function formatJobOptions(job) {
  const model = job.model_version ? `${job.model}, version ${parseInt(job.model_version)}` : null;
  return formatEntries({ ...job.options, model, colour_bar: job.files.colour_bar });
}
