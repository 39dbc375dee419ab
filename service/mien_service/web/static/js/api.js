// The HTTP client. Every failure becomes a Problem, with the server's message if it sent one.

import { promptForKey, getStoredKey, setOwner } from "./api-key.js";

export class Problem extends Error {
  constructor(detail, status = 0, code = "") {
    super(detail);
    Object.assign(this, { status, code });
  }

  /** Whether retrying the same request may succeed. */
  get isTransient() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

const createUnreachableProblem = () =>
  new Problem("The server does not answer. Is Mien still running?");
const getAuthorizationHeaders = (key) => (key ? { Authorization: `Bearer ${key}` } : {});

function parseProblem(status, text) {
  try {
    const { detail, code } = JSON.parse(text);
    if (typeof detail === "string") return new Problem(detail, status, code);
  } catch {
    // Not a problem document, for example a proxy's error page.
  }
  return new Problem(`The server answered with status ${status}.`, status);
}

/** Resolves to `readResponse(response)`. On status 401, prompts for an API key and retries. */
async function sendRequest(route, options, readResponse) {
  for (;;) {
    const key = getStoredKey();
    let problem;
    try {
      const headers = { ...options.headers, ...getAuthorizationHeaders(key) };
      const response = await fetch(route, { ...options, headers });
      if (response.ok) return await readResponse(response);
      problem = parseProblem(response.status, await response.text());
    } catch (error) {
      throw error.name === "AbortError" ? error : createUnreachableProblem();
    }
    if (problem.status !== 401) throw problem;
    if (key === getStoredKey() && !(await promptForKey(key ? problem.message : ""))) throw problem;
  }
}

export const getJson = (route, options = {}) =>
  sendRequest(route, options, (response) => response.json());
export const postForm = (route, body) => getJson(route, { method: "POST", body });
export const putJson = (route, value) =>
  getJson(route, {
    method: "PUT",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(value),
  });
export const deleteResource = (route) => sendRequest(route, { method: "DELETE" }, () => null);
export const getBlob = (route, signal) =>
  sendRequest(route, { signal }, (response) => response.blob());

/** `getJson`, retrying transient errors. `onError` gets each Problem, then null on recovery. */
export async function getWithRetry(route, options, onError) {
  for (let hasFailed = false; ; hasFailed = true) {
    try {
      const body = await getJson(route, options);
      if (hasFailed) onError(null);
      return body;
    } catch (error) {
      if (!error.isTransient) throw error;
      onError(new Problem(`${error.message} This page keeps trying.`));
      await sleep(2);
    }
  }
}

let identityRequest;

/** Resolves to `{ owner, is_operator }` for this tab's API key. */
export function getIdentity() {
  return (identityRequest ??= getJson("v1/identity").then(
    (identity) => {
      setOwner(identity.owner);
      return identity;
    },
    (error) => {
      identityRequest = null;
      throw error;
    },
  ));
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** Resolves to the new job. Validates the API key first, so that no large upload gets a 401. */
export async function uploadForm(route, body, onProgress, signal) {
  await getJson("v1/identity", { signal });
  return sendForm(route, body, onProgress, signal);
}

/** Resolves to the JSON response, if any. `fetch` is not used: it reports no upload progress. */
export function sendForm(route, body, onProgress, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("POST", route);
    for (const header of Object.entries(getAuthorizationHeaders(getStoredKey())))
      request.setRequestHeader(...header);
    request.upload.onprogress = (event) => onProgress(event.loaded, event.total);
    request.onload = () => {
      if ([202, 204].includes(request.status)) resolve(JSON.parse(request.responseText || "null"));
      else reject(parseProblem(request.status, request.responseText));
    };
    request.onerror = () =>
      reject(
        new Problem("The upload failed: the server is unreachable, or the file cannot be read."),
      );
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

/** Fetches and then saves the file, because a link cannot send the Authorization header. */
export function downloadFile(route) {
  return sendRequest(route, {}, async (response) => {
    const disposition = response.headers.get("Content-Disposition") ?? "";
    const [, name = "mien"] = disposition.match(/filename(?:="|\*=utf-8'')([^"]+)/) ?? [];
    saveFile(await response.blob(), decodeURIComponent(name));
  });
}

export function saveFile(content, name) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
