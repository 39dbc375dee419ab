// The card in which tracks are named and merged.

import { createButton, createSelect, h } from "../dom.js";
import { formatTime } from "../format.js";
import { appearTogether, mergePeople, renamePerson, separateTracks } from "./people.js";

/** `editTracks(change)` stores `change(edits)`, and `onSelect(person)` shows a person's scores. */
export function createPersonItem(person, people, { thumbnails, editTracks, onSelect }) {
  const defaultName = `Face ${person.track}`;
  const name = h("input", {
    value: person.name === defaultName ? "" : person.name,
    placeholder: defaultName,
    maxlength: 100,
    autocomplete: "off",
    "aria-label": `Name of face ${person.track}`,
    onchange: () => editTracks((edits) => renamePerson(edits, person, name.value.trim())),
  });
  const candidates = people.filter((other) => other !== person && !appearTogether(person, other));
  const mergeSelect =
    candidates.length > 0 &&
    createSelect(
      {
        "aria-label": `Merge face ${person.track} into`,
        onchange({ target }) {
          const other = candidates[target.selectedIndex - 1];
          if (other) editTracks((edits) => mergePeople(edits, person, other));
        },
      },
      [["", "Same person as…"], ...candidates.map(({ track, name }) => [track, name])],
    );
  const separateButton =
    person.members.length > 1 &&
    createButton("", () => editTracks((edits) => separateTracks(edits, person)), "Separate");
  const start = Math.min(...person.members.map(({ segments }) => segments[0]?.start ?? 0));
  const end = Math.max(...person.members.map(({ segments }) => segments.at(-1)?.end ?? 0));
  const tracks = person.members.map(({ track }) => track).sort((a, b) => a - b);
  const showButton = h(
    "button.portrait",
    { type: "button", "aria-label": `Show face ${person.track}`, onclick: () => onSelect(person) },
    tracks.slice(0, 4).map((track) => thumbnails.getElement(track)),
  );
  return h(
    "li",
    showButton,
    h(
      ".stack.tight",
      name,
      h(
        "small",
        `${tracks.length > 1 ? "Tracks" : "Track"} ${tracks.join(", ")}`,
        end > start && ` · ${formatTime(start)}–${formatTime(end)}`,
      ),
      (mergeSelect || separateButton) && h(".actions", mergeSelect, separateButton),
    ),
  );
}
