// The files that jobs were submitted with. The server deletes its copies, so results play these.
//
// Files from disk are referenced for the tab's lifetime. A webcam recording exists nowhere else,
// so it is stored in the browser's Cache Storage until its job is gone.

import { getIdentity, getJson } from "./api.js";

/** For each job id, an object of Files by form field. */
const filesByJobId = new Map();
/** For each study's id, a Map of Files by uploaded path. */
export const studyFilesByJobId = new Map();
const recordings = new WeakSet();

export const setLocalFiles = (jobId, files) => filesByJobId.set(jobId, files);
export const markAsRecording = (file) => recordings.add(file);
export const isRecording = (file) => recordings.has(file);

/** Returns the Files of `job` that this tab has, by form field. */
export function getLocalFiles(job) {
  const studyFiles = studyFilesByJobId.get(job.parent_job);
  const entries = Object.entries(job.files).map(([field, path]) => [field, studyFiles?.get(path)]);
  return { ...Object.fromEntries(entries.filter(([, file]) => file)), ...filesByJobId.get(job.id) };
}

const getCacheName = (owner) => `mien-recordings:${owner}`;
const getCacheKey = (jobId) => `recordings/${jobId}`;

/** Resolves to undefined where the browser offers no storage, as on plain HTTP. */
async function openCache() {
  const { owner } = await getIdentity();
  return globalThis.caches?.open(getCacheName(owner)).catch(() => {});
}

/** Resolves to whether `file` was stored. It is not if the browser's quota is exhausted. */
export async function storeRecording(jobId, file) {
  try {
    await (await openCache()).put(getCacheKey(jobId), new Response(file));
    return true;
  } catch {
    return false;
  }
}

/** Makes the stored recording of `job`, if there is one, available to `getLocalFiles`. */
export async function restoreRecording(job) {
  if (filesByJobId.has(job.id)) return;
  const blob = await (await (await openCache())?.match(getCacheKey(job.id)))?.blob();
  if (!blob) return;
  const video = new File([blob], job.files.video, { type: blob.type });
  markAsRecording(video);
  setLocalFiles(job.id, { video });
}

export async function deleteLocalFiles(jobId) {
  filesByJobId.delete(jobId);
  studyFilesByJobId.delete(jobId);
  await (await openCache())?.delete(getCacheKey(jobId));
}

export const deleteRecordings = (owner) => globalThis.caches?.delete(getCacheName(owner));

/** Deletes the recordings whose jobs have expired or were deleted elsewhere. */
export async function deleteOrphanedRecordings() {
  for (const request of (await (await openCache())?.keys()) ?? []) {
    const jobId = request.url.split("/").at(-1);
    await getJson(`v1/jobs/${jobId}`).catch(
      (error) => error.code === "job_not_found" && deleteLocalFiles(jobId),
    );
  }
}
