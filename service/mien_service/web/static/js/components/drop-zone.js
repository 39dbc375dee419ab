// File selection by drag and drop or by the file dialog.

import { setChildren, h, createIcon } from "../dom.js";
import { formatBytes } from "../format.js";

/** A drop target that holds one File in `file`. `onchange` gets the previous file. */
export class DropZone {
  #content = h(".stack.tight");
  #file = null;

  constructor({ label, prompt, hint, iconName = "upload", onchange = () => {} }) {
    Object.assign(this, { label, prompt, hint, iconName, onchange });
    const input = createFileInput(label, ([{ file }]) => (this.file = file));
    this.element = h("label.drop", input);
    this.#render();
  }

  get file() {
    return this.#file;
  }

  set file(file) {
    const previousFile = this.#file;
    this.#file = file ?? null;
    this.#render();
    this.onchange(previousFile);
  }

  #render() {
    const file = this.#file;
    this.element.classList.toggle("filled", Boolean(file));
    setChildren(
      this.#content,
      h("span", createIcon(file ? "check" : this.iconName)),
      h("strong", file ? file.name : this.prompt),
      h("small", file ? `${this.hint.chosen} · ${formatBytes(file.size)}` : this.hint.empty),
    );
    this.element.append(this.#content);
  }
}

/** A visually hidden, focusable file input. `onFiles` gets each file as `{ path, file }`. */
export function createFileInput(label, onFiles, attributes = {}) {
  const onchange = ({ target }) => {
    const files = [...target.files].map((file) => ({
      path: file.webkitRelativePath || file.name,
      file,
    }));
    target.value = ""; // Otherwise selecting the same file again fires no event.
    if (files.length) onFiles(files);
  };
  return h("input.unseen", { type: "file", "aria-label": label, onchange, ...attributes });
}

/** Resolves to `{ path, file }` for each file of a dropped file or directory. */
async function readEntry(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const [reader, files] = [entry.createReader(), []];
  // A reader returns its entries in batches, and then an empty one.
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return files.flat();
    files.push(...(await Promise.all(batch.map(readEntry))));
  }
}

function readDropItem(item) {
  const entry = item.webkitGetAsEntry();
  if (entry?.isDirectory) return readEntry(entry);
  const file = item.getAsFile();
  return file ? [{ path: file.name, file }] : [];
}

/** Until `signal` aborts, calls `onFiles` with `{ path, file }` for each file dropped on the page. */
export function acceptDrops(signal, onFiles, onError) {
  const setHighlight = (isOn) => document.body.classList.toggle("dragging", isOn);
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const listeners = {
    dragover: (event) => setHighlight(hasFiles(event)),
    dragleave: () => setHighlight(false),
    drop(event) {
      setHighlight(false);
      if (!hasFiles(event)) return;
      Promise.all([...event.dataTransfer.items].map(readDropItem))
        .then((lists) => {
          if (!lists.flat().length) throw new Error("The dropped directory has no files.");
          if (!signal.aborted) onFiles(lists.flat(), event.target);
        })
        .catch(onError);
    },
  };
  for (const [type, listener] of Object.entries(listeners))
    addEventListener(type, listener, { signal });
}

// By default a browser navigates to a dropped file.
for (const type of ["dragover", "drop"]) {
  addEventListener(
    type,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}
