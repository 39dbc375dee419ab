import { h } from "../dom.js";

/** Resolves to whether the user confirmed the deletion of `name`. */
export function confirmDeletion(name, consequence) {
  const dialog = h(
    "dialog",
    { "aria-label": "Delete" },
    h(
      "form.stack",
      { method: "dialog" },
      h("h2", `Delete ${name}?`),
      h("p.muted", consequence),
      h(
        ".actions",
        h("button.danger", { value: "delete" }, "Delete"),
        h("button", { value: "", autofocus: true }, "Keep"),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "delete");
    };
  });
}
