// An emotion result: a chart for each person, and the scores and channels of the selected one.

import { putJson } from "../api.js";
import {
  createButton,
  createDescriptionList,
  createLegendItem,
  createSelect,
  createToggle,
  setChildren,
  setChildrenKeepingFocus,
  h,
} from "../dom.js";
import { formatTime, formatCount, formatNumber } from "../format.js";
import { CHANNELS } from "./channels.js";
import { getLabelColour } from "./colours.js";
import { RIBBON_HEIGHT, fillSpans, createHatchPattern, drawRibbon } from "./drawing.js";
import { createChannelLane, drawStackedScores } from "./face-charts.js";
import { createFramePanel, createVerdict, formatHeadline } from "./face-panel.js";
import { describeFace } from "./overlay.js";
import { groupTracks } from "./people.js";
import { createPersonItem } from "./people-card.js";
import { Player } from "./player.js";
import { Thumbnails } from "./thumbnails.js";
import { Timeline } from "./timeline.js";
import { TrackStore } from "./track-store.js";

const PEOPLE_PER_PAGE = 6;

/** Returns the result's `element` and `addRows(rows, isLast)`. `edits` are the job's track edits. */
export const createEmotionResult = (job, edits, context) => new EmotionResult(job, edits, context);

class EmotionResult {
  #shownCount = PEOPLE_PER_PAGE;
  #hiddenCharts = new Set(["quality"]);
  #pendingEdit = Promise.resolve();
  #summary = h(".summary.card.stack");
  #chartToggles = h(".toggles", { role: "group", "aria-label": "Charts" });
  #peopleList = h("ul");
  #moreButton = createButton("", () => {
    this.#shownCount += PEOPLE_PER_PAGE;
    this.#renderPeople();
  });

  constructor(job, edits, context) {
    const { result } = job;
    Object.assign(this, { job, result, edits, context, channels: result.channels ?? [] });
    this.people = groupTracks(result, edits);
    this.selectedTrack = context.event?.track;
    this.store = new TrackStore(result.labels);
    this.player = new Player(job, (time) => this.#describeFacesAt(time), context);
    this.timeline = new Timeline(this.player, context);
    this.timeline.element.hidden = result.frames_decoded === 1;
    const cards = result.faces.length ? this.#createFaceCards() : this.#createNoFaceCard();
    this.element = h(
      ".result",
      this.player.element,
      cards,
      this.timeline.element,
      createDetailsCard(result),
    );
  }

  addRows(rows, isLast) {
    for (const row of rows) this.store.addRow(row);
    // Extend the last row past the duration, so that it applies with the playhead at the end.
    if (isLast) this.store.addRow({ time: this.timeline.duration + 0.01, faces: [] });
    if (isLast) this.thumbnails?.start();
    if (this.people.length) this.#renderLanes();
    this.player.refresh();
  }

  get #selectedPerson() {
    const isSelected = ({ members }) => members.some(({ track }) => track === this.selectedTrack);
    return this.people.find(isSelected) ?? this.people[0];
  }

  #getTracks({ members }) {
    return members.map(({ track }) => this.store.getRows(track));
  }

  #describeFacesAt(time) {
    return this.store.getFacesAt(time).map(([track, face]) => {
      const target = this.edits.merges[track] ?? track;
      const name = this.edits.names[target] ?? (this.people.length > 1 ? String(target) : "");
      return describeFace(face, this.result.labels, name);
    });
  }

  #createFaceCards() {
    const { player, job, context } = this;
    const panel = createFramePanel(this.result.labels);
    player.addEventListener("time", () => {
      const faces = this.#getTracks(this.#selectedPerson).map((rows) =>
        rows.getFaceAt(player.frameTime),
      );
      panel.update(`At ${formatTime(player.time, 1)}`, faces.find(Boolean));
    });
    const addMesh = () =>
      context.openFormWithJob(job, { channels: [...this.channels, "landmarks"] });
    const meshButton =
      !this.channels.includes("landmarks") &&
      job.files.video &&
      createButton(".toggle", addMesh, "Add the mesh…");
    if (this.result.detector !== "none")
      player.addControls(player.overlay.createToggles(this.channels), meshButton);
    this.thumbnails = new Thumbnails(player, this.store);
    this.timeline.element.append(this.#chartToggles);
    this.#renderPeople();
    const hint = "Names and merges are kept with the job, and appear in its downloads.";
    const peopleCard = h(
      ".people.card.stack",
      h("div", h("h2", "Faces"), h("small", hint)),
      this.#peopleList,
      this.#moreButton,
    );
    return [this.#summary, panel.element, peopleCard];
  }

  #createNoFaceCard() {
    const draw = (context, view, height) =>
      fillSpans(
        context,
        view,
        [[view.from, view.to]],
        0,
        height,
        createHatchPattern(context, view),
      );
    this.timeline.setLanes([{ title: h("strong", "No face"), height: 48, draw }]);
    const suggestions = [
      "Check that the face is lit from the front and turned toward the camera.",
      "If it is very small in the frame, crop the video around it.",
      "Widen Start and End, or set Rotation for a sideways video.",
    ];
    return h(
      ".summary.card.stack",
      h("h2.verdict", "No face"),
      h(
        "p.muted",
        `Mien looked at ${formatCount(this.result.frames_scored, "frame")} and found no face, so there are no scores.`,
      ),
      h(
        "ul.suggestions.small",
        suggestions.map((text) => h("li", text)),
      ),
      createButton(
        ".primary",
        () => this.context.openFormWithJob(this.job),
        "Change the file or options",
      ),
    );
  }

  #selectTrack(track) {
    const previousPerson = this.#selectedPerson;
    this.selectedTrack = track;
    if (this.#selectedPerson !== previousPerson) this.#renderSelection();
  }

  /** Edits are queued, because each request replaces all names and merges. */
  #editTracks(change) {
    const storeEdit = async () => {
      try {
        this.edits = await putJson(`v1/jobs/${this.job.id}/tracks`, change(this.edits));
      } finally {
        this.people = groupTracks(this.result, this.edits);
        this.#renderPeople();
      }
    };
    this.#pendingEdit = this.#pendingEdit.then(() => this.context.errors.runAction(storeEdit));
  }

  #renderPeople() {
    const callbacks = {
      thumbnails: this.thumbnails,
      editTracks: (change) => this.#editTracks(change),
      onSelect: ({ track, lead }) => {
        this.#selectTrack(track);
        this.player.seek(this.store.getRows(lead.track).bestView?.time ?? 0);
        this.player.element.scrollIntoView({ block: "nearest" });
      },
    };
    const shownPeople = this.people.slice(0, this.#shownCount);
    setChildrenKeepingFocus(
      this.#peopleList,
      shownPeople.map((person) => createPersonItem(person, this.people, callbacks)),
    );
    const remainingCount = this.people.length - shownPeople.length;
    setChildren(this.#moreButton, `Show more faces (${formatNumber(remainingCount)} left)`).hidden =
      !remainingCount;
    this.#renderSelection();
  }

  #renderSelection() {
    const person = this.#selectedPerson;
    const select =
      this.people.length > 1 &&
      createSelect(
        { "aria-label": "Face", onchange: ({ target }) => this.#selectTrack(Number(target.value)) },
        this.people.map(({ track, name, isMain }) => [
          track,
          name + (isMain ? " (the main one)" : ""),
        ]),
        person.track,
      );
    setChildrenKeepingFocus(
      this.#summary,
      select,
      h(".stack.tight", createVerdict(person, this.result.labels)),
    );
    this.#renderLanes();
    this.player.refresh();
  }

  /** The selected person's channels follow the score lanes, so that those keep their position. */
  #renderLanes() {
    const person = this.#selectedPerson;
    const tracks = this.#getTracks(person);
    const names = Object.keys(CHANNELS).filter(
      (name) => this.channels.includes(name) || tracks.some(({ channels }) => channels.has(name)),
    );
    const channelLanes = names
      .filter((name) => !this.#hiddenCharts.has(name))
      .map((name) => createChannelLane(name, () => tracks));
    if (this.people.length > 1)
      for (const lane of channelLanes) lane.title.push(h("span.subject", person.name));
    const shownPeople = this.people.filter(
      (other, index) => index < this.#shownCount || other === person,
    );
    this.timeline.setLanes([
      ...shownPeople.map((other) => this.#createScoreLane(other)),
      ...channelLanes,
    ]);
    setChildrenKeepingFocus(
      this.#chartToggles,
      names.map((name) => {
        const onchange = ({ target }) => {
          this.#hiddenCharts[target.checked ? "delete" : "add"](name);
          this.#renderLanes();
        };
        const { title } = CHANNELS[name];
        return createToggle(title, {
          "aria-label": `${title} chart`,
          checked: !this.#hiddenCharts.has(name),
          onchange,
        });
      }),
    );
  }

  #createScoreLane(person) {
    const { labels } = this.result;
    const getColour = (label) => getLabelColour(labels.indexOf(label));
    const segments = person.members
      .flatMap((face) => face.segments)
      .map((segment) => ({ ...segment, colour: getColour(segment.label) }));
    const { label } = person.lead;
    return {
      title: [
        h("strong", person.name),
        createLegendItem("", getColour(label), `${label} ${formatHeadline(person)}`),
      ],
      height: this.people.length > 2 ? 96 : 140,
      attributes: {
        "data-track": person.track,
        onpointerdown: () => this.#selectTrack(person.track),
      },
      draw: (context, view, height) => {
        drawRibbon(context, view, segments);
        drawStackedScores(
          context,
          view,
          RIBBON_HEIGHT + 3,
          height,
          this.#getTracks(person),
          labels,
        );
      },
    };
  }
}

function createDetailsCard(result) {
  return h(
    ".about.card",
    createDescriptionList({
      "Frames scored": `${formatNumber(result.frames_scored)} of ${formatNumber(result.frames_decoded)}`,
      "With a face": result.detector === "none" ? null : formatNumber(result.frames_with_face),
      "Face tracks": formatNumber(result.faces.length),
      "Frame size": `${result.width} × ${result.height}`,
      Model: result.model,
      Detector: result.detector,
    }),
  );
}
