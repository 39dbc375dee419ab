// An upload form's submit button, progress bar and error notice.

import { confirmUnload } from "../api-key.js";
import { createButton, h } from "../dom.js";
import { formatBytes } from "../format.js";
import { createErrorNotice } from "./error-notice.js";

export function createUploadControls(label) {
  const errors = createErrorNotice();
  const submit = h("button.primary.wide", label);
  const text = h("span");
  const bar = h("progress", { "aria-label": "Upload", value: 0 });
  let uploadController;
  const cancel = createButton("", () => uploadController.abort(), "Cancel");
  const status = h(".sending", { hidden: true }, text, cancel, bar);

  function showProgress(sent, total) {
    bar.value = total ? sent / total : 0;
    text.textContent = total
      ? `Uploading ${formatBytes(sent)} of ${formatBytes(total)}`
      : "Uploading";
  }

  function setUploading(isUploading) {
    const hadFocus = [submit, cancel].includes(document.activeElement);
    [status.hidden, submit.hidden] = [!isUploading, isUploading];
    if (hadFocus) (isUploading ? cancel : submit).focus();
  }

  /** Uploads, then opens the job unless the user has navigated to another view. */
  async function submitJob(upload) {
    uploadController = new AbortController();
    confirmUnload(uploadController.signal);
    showProgress(0, 0);
    setUploading(true);
    try {
      const job = await upload(showProgress, uploadController.signal);
      if (status.isConnected) location.hash = `#/jobs/${job.id}`;
    } finally {
      uploadController.abort();
      setUploading(false);
    }
  }

  /** Returns a submit listener. `upload(onProgress, signal)` resolves to the new job. */
  const onSubmit = (upload) => (event) => {
    event.preventDefault();
    if (status.hidden) errors.runAction(() => submitJob(upload));
  };

  return { element: h(".stack", errors.element, submit, status), submit, errors, onSubmit };
}
