// An inline alert that shows the error of a nearby action.

import { h } from "../dom.js";

export function createErrorNotice() {
  const element = h("p.notice.error", { role: "alert", hidden: true });

  /** Null clears the alert. An AbortError is a cancellation and is ignored. */
  function show(error) {
    if (error?.name === "AbortError") return;
    element.textContent = error?.message ?? "";
    element.hidden = !error;
  }

  /** Awaits `action` with `control` marked busy, and shows any error that it throws. */
  async function runAction(action, control) {
    if (control?.ariaBusy) return;
    show(null);
    if (control) control.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      show(error);
      if (!element.hidden) element.scrollIntoView({ block: "nearest" });
    } finally {
      if (control) control.ariaBusy = null;
    }
  }

  return { element, show, runAction };
}
