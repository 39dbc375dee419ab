// Matching a manifest's paths to the chosen files, and uploading a study file by file.

import { deleteResource, postForm, sendForm, sleep, uploadForm } from "../api.js";

const MAX_ATTEMPTS = 3;

const splitPath = (path) =>
  path
    .normalize()
    .toLowerCase()
    .trim()
    .split(/[/\\]/)
    .filter((part) => !["", ".", ".."].includes(part));

/**
 * Returns a function from a manifest's cell to those of `paths` that it may name, as a file or as a
 * directory, with more or fewer leading directories. The server resolves any ambiguity.
 */
export function createPathMatcher(paths) {
  const entries = paths.flatMap((path) =>
    splitPath(path).map((_, index, parts) => ({ path, parts: parts.slice(0, index + 1) })),
  );
  const entriesByName = Map.groupBy(entries, ({ parts }) => parts.at(-1));
  return (cell) => {
    const cellParts = splitPath(cell).reverse();
    const hasSameEnding = ({ parts }) =>
      cellParts.every((part, index) => part === (parts.at(-1 - index) ?? part));
    return (entriesByName.get(cellParts[0]) ?? []).filter(hasSameEnding).map(({ path }) => path);
  };
}

/** Creates a draft from `form`, adds `files` (a Map by path), and resolves to the started job. */
export async function uploadStudy(form, files, onProgress, signal) {
  const draft = await uploadForm(
    "v1/studies/drafts",
    form,
    files.size ? () => {} : onProgress,
    signal,
  );
  const totalBytes = files.values().reduce((total, { size }) => total + size, 0);
  let sentBytes = 0;
  try {
    for (const [path, file] of files) {
      const reportProgress = (sent) =>
        onProgress(sentBytes + Math.min(sent, file.size), totalBytes);
      await uploadFile(draft.id, path, file, reportProgress, signal);
      sentBytes += file.size;
    }
    signal.throwIfAborted();
    return await postForm(`v1/studies/${draft.id}/start`);
  } catch (error) {
    // If this fails too, the server drops the draft after a day.
    await deleteResource(`v1/jobs/${draft.id}`).catch(() => {});
    throw error;
  }
}

async function uploadFile(studyId, path, file, onProgress, signal) {
  const body = new FormData();
  body.append("files", file, path);
  for (let attempt = 1; ; attempt++) {
    try {
      return await sendForm(`v1/studies/${studyId}/files`, body, onProgress, signal);
    } catch (error) {
      // The study reports an empty file as missing, in its own lines only.
      if (error.code === "empty_file") return;
      signal.throwIfAborted();
      if (!error.isTransient || attempt === MAX_ATTEMPTS)
        throw new Error(`${path}: ${error.message}`);
      await sleep(attempt);
    }
  }
}
