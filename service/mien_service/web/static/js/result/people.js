// People: a result's tracks, grouped and named by the user's edits `{ names, merges }`.

const getDuration = ({ segments }) =>
  segments.reduce((total, { start, end }) => total + end - start, 0);

/**
 * Returns `{ track, name, members, lead, meanScores, isMain }` for each unmerged track, the main one
 * first and then by frame count. `lead` is the longest member, whose label stands for all.
 */
export function groupTracks(result, { names, merges }) {
  const groups = Map.groupBy(result.faces, ({ track }) => merges[track] ?? track);
  const people = [...groups].map(([track, faces]) => {
    const members = faces.toSorted((a, b) => b.frames - a.frames);
    return {
      track,
      name: names[track] ?? `Face ${track}`,
      members,
      lead: members[0],
      meanScores: computeMeanScores(members, result.labels),
      frameCount: members.reduce((total, { frames }) => total + frames, 0),
      isMain: members.some((face) => face.track === result.main_track),
    };
  });
  return people.sort((a, b) => b.isMain - a.isMain || b.frameCount - a.frameCount);
}

/** The time average over `faces`, or null for a result from release 0.1, which has none. */
function computeMeanScores(faces, labels) {
  if (!faces.every((face) => labels[0] in (face.mean_scores ?? {}))) return null;
  // A still image has no duration.
  const weights = faces.map((face) => getDuration(face) || Number.EPSILON);
  const totalWeight = weights.reduce((total, weight) => total + weight);
  const computeMean = (label) =>
    faces.reduce(
      (total, face, index) => total + face.mean_scores[label] * (weights[index] / totalWeight),
      0,
    );
  return Object.fromEntries(labels.map((label) => [label, computeMean(label)]));
}

/** Whether two people are ever in view together, which rules out merging them. */
export function appearTogether(first, second) {
  const spans = [first, second]
    .flatMap(({ members }) => members.flatMap((face) => face.segments))
    .sort((a, b) => a.start - b.start);
  // One person's segments never overlap, so any overlap is between the two.
  return spans.some(
    ({ start }, index) =>
      index && (start < spans[index - 1].end - 0.001 || start === spans[index - 1].start),
  );
}

/** Returns the edits in which `person` is merged into `target`. */
export function mergePeople({ names, merges }, person, target) {
  const added = person.members.map(({ track }) => [track, target.track]);
  return { names, merges: { ...merges, ...Object.fromEntries(added) } };
}

export function separateTracks({ names, merges }, person) {
  const kept = Object.entries(merges).filter(([, target]) => target !== person.track);
  return { names, merges: Object.fromEntries(kept) };
}

/** An empty `name` restores the default. */
export function renamePerson({ names, merges }, person, name) {
  const entries = Object.entries({ ...names, [person.track]: name }).filter(([, text]) => text);
  return { names: Object.fromEntries(entries), merges };
}
