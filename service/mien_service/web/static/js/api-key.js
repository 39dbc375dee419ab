// The tab's API key, and the dialog that prompts for it.
//
// A loaded page only ever acts for one owner: a change of owner reloads it, which discards all
// forms, files and uploads.

const STORAGE_KEY = "mien-key";
const dialog = document.getElementById("key-dialog");
const keyButton = document.getElementById("key-button");
const form = dialog.querySelector("form");
// A remembered key is copied to the tab, so that another tab cannot replace it.
let key = sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY);
if (key) sessionStorage.setItem(STORAGE_KEY, key);
let [owner, pendingPrompt, isReloading, listeners] = [null, null, false, {}];

export const getStoredKey = () => key;

/** Records and displays the owner of the key, once the server has accepted it. */
export function setOwner(name) {
  owner = name;
  document.getElementById("key-owner").textContent = name;
  keyButton.ariaLabel = `Key of ${name}. Change the API key`;
}

/** Resolves to whether a key was entered. Concurrent calls share one dialog. */
export function promptForKey(errorMessage = "") {
  pendingPrompt ??= new Promise((resolve) => {
    const notice = dialog.querySelector(".notice");
    notice.textContent = errorMessage;
    notice.hidden = !errorMessage;
    const hasOwner = Boolean(key && owner);
    dialog.querySelector("h2").textContent = hasOwner
      ? `This tab uses the key of ${owner}`
      : "This server needs an API key";
    document.getElementById("key-consequence").hidden = !hasOwner;
    form.querySelector("[value=forget]").hidden = !key;
    form.reset();
    keyButton.hidden = false;
    dialog.returnValue = "";
    dialog.onclose = () => {
      const action = dialog.returnValue;
      const newKey = action === "use" ? form.elements.key.value.trim() : "";
      if (action) storeKey(newKey, form.elements.remember.checked);
      form.reset();
      if (action === "forget" || (action && owner !== null && newKey !== key))
        return reloadPage(action === "forget");
      if (action) key = newKey;
      pendingPrompt = null;
      resolve(Boolean(action));
    };
    dialog.showModal();
  });
  return pendingPrompt;
}

function storeKey(newKey, isRemembered) {
  // An empty string keeps the tab from adopting a key that another tab has remembered.
  sessionStorage.setItem(STORAGE_KEY, newKey);
  if (newKey && isRemembered) localStorage.setItem(STORAGE_KEY, newKey);
  else if (localStorage.getItem(STORAGE_KEY) === key) localStorage.removeItem(STORAGE_KEY);
}

async function reloadPage(isForgotten) {
  isReloading = true;
  try {
    if (isForgotten && owner !== null) await listeners.onForget(owner);
  } finally {
    history.replaceState(null, "", location.hash.match(/^#\/\w*/)?.[0] ?? "#/");
    location.reload();
  }
}

/** `onEnter()` follows a key that was entered on request; `onForget(owner)` precedes the reload. */
export function initialiseKeyButton(callbacks) {
  listeners = callbacks;
  keyButton.hidden = !key;
  keyButton.addEventListener("click", async () => {
    const hadOwner = owner !== null;
    if ((await promptForKey()) && !hadOwner) listeners.onEnter();
  });
}

/** Until `signal` aborts, the browser asks before unloading the page, except for a change of owner. */
export function confirmUnload(signal) {
  addEventListener("beforeunload", (event) => isReloading || event.preventDefault(), { signal });
}
