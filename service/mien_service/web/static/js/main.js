// The router. Renders the view for the URL fragment, such as #/jobs or #/jobs/ID?start=12.

import { getIdentity } from "./api.js";
import { initialiseKeyButton } from "./api-key.js";
import { setChildren } from "./dom.js";
import { deleteOrphanedRecordings, deleteRecordings } from "./local-files.js";
import { createJobView } from "./views/job.js";
import { createJobListView } from "./views/job-list.js";
import { createLiveView } from "./views/live.js";
import { createModelsView } from "./views/models.js";
import { activateStartView } from "./views/start.js";
import { activateStudyView } from "./views/study.js";

const SECTIONS = new Map([
  ["study", { title: "Study", createView: activateStudyView }],
  ["live", { title: "Live", createView: createLiveView }],
  ["jobs", { title: "Jobs", createView: createJobListView }],
  ["models", { title: "Models", createView: createModelsView }],
]);
const main = document.querySelector("main");
const statesByEntryId = new Map();
let viewController = new AbortController();
let viewState = {};

/** Returns the object in which a view keeps what Back must restore. Each history entry has one. */
function getEntryState() {
  if (!history.state) history.replaceState({ entryId: Math.random() }, "");
  const { entryId } = history.state;
  if (!statesByEntryId.has(entryId)) statesByEntryId.set(entryId, { scrollY: 0 });
  return statesByEntryId.get(entryId);
}

/**
 * A view gets `{ signal, id, query, state, restoreScroll }`. The signal aborts on navigation, which
 * cancels its requests and releases its video. It calls `restoreScroll` once it has its content.
 */
function renderRoute() {
  viewController.abort();
  viewController = new AbortController();
  viewState.scrollY = scrollY;
  const state = (viewState = getEntryState());
  const [, name, id, search] = location.hash.match(/^#\/(\w+)(?:\/(\w+))?(?:\?(.*))?$/) ?? [];
  const section = SECTIONS.get(name);
  document.title = section ? `${section.title} · Mien` : "Mien";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${section ? name : ""}` ? "page" : null;
  }
  const createView =
    name === "jobs" && id ? createJobView : (section?.createView ?? activateStartView);
  const restoreScroll = () => state.scrollY && scrollTo(0, state.scrollY);
  const query = new URLSearchParams(search);
  setChildren(main, createView({ signal: viewController.signal, id, query, state, restoreScroll }));
  // The views report an unreachable server or a missing key themselves.
  getIdentity().catch(() => {});
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  renderRoute();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
initialiseKeyButton({ onEnter: renderRoute, onForget: deleteRecordings });
renderRoute();
deleteOrphanedRecordings().catch(() => {}); // Retried at the next page load.
