"""The label of a clip: talking actors, simulated onsets, resting people and own models."""

from unittest import mock

import numpy as np

import mien
from benchmarks.common import print_header, print_row
from benchmarks.speed.trained import MODES
from harness.expressions import fade_to_peak, pool_frames, replay_faces, replay_with_auto_baseline
from mien.core.context import Context
from mien.emotion import evidence
from mien.emotion.baseline import select_relative_label
from mien.emotion.evidence import PooledFrame
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.emotion.training.trainer import evaluate_emotion
from training import ferplus
from training.clips import read_clips, track_main_face
from training.fit_speech import fit_speech_model

_ONSETS_PER_LABEL = 25


def print_recalls(title, true_indices, predictions):
    """Print each class's recall for every entry of `predictions`, a mapping from row names."""
    true_indices = np.array(true_indices)
    classes = np.unique(true_indices)
    print_header(title, "mean recall", *(mien.EMOTIONS[index] for index in classes))
    for name, predicted in predictions.items():
        recalls = [np.mean(np.array(predicted)[true_indices == k] == k) for k in classes]
        print_row(name, *(f"{recall:.2f}" for recall in (np.mean(recalls), *recalls)))


def find_baseline_index(clips, index):
    """Return the index of the same person's next neutral clip, which is never the clip itself."""
    order = [*range(index + 1, len(clips)), *range(index)]
    subject = clips[index].subject
    return next(i for i in order if clips[i].subject == subject and not clips[i].label_index)


def measure_talking(inputs):
    """Each person is scored by a speech classifier that is fitted on the other people."""
    clips = read_clips(inputs.data_directory / "acted" / "manifest.csv")
    faces = [track_main_face(clip.path, inputs.clip_directory) for clip in clips]
    plain = [replay_faces(clip_faces) for clip_faces in faces]
    relative = [replay_faces(x, faces[find_baseline_index(clips, i)]) for i, x in enumerate(faces)]
    automatic = list(map(replay_with_auto_baseline, faces))
    models = {}
    for subject in {clip.subject for clip in clips}:
        others = [index for index, clip in enumerate(clips) if clip.subject != subject]
        statistics = [plain[index].summary.tracks[0].pool.speech for index in others]
        models[subject] = fit_speech_model([clips[index] for index in others], statistics)

    def build_held_out_track(clip, builder):
        with mock.patch.object(evidence, "load_speech_model", lambda: models[clip.subject]):
            return builder.build_track(0)

    tracks = {
        "no baseline": list(map(build_held_out_track, clips, plain, strict=True)),
        "a neutral clip as baseline": list(map(build_held_out_track, clips, relative, strict=True)),
        "`auto` baseline": list(map(build_held_out_track, clips, automatic, strict=True)),
        "people seen in fitting": [builder.build_track(0) for builder in plain],
    }
    predictions = {name: [mien.EMOTIONS.index(x.label) for x in tracks[name]] for name in tracks}
    means = np.array([list(track.mean_scores.values()) for track in tracks["no baseline"]])
    predictions["a study's `relative_label`"] = [
        mien.EMOTIONS.index(select_relative_label(x, means[find_baseline_index(clips, i)]))
        for i, x in enumerate(means)
    ]
    predictions["top mean score"] = means.argmax(axis=1)
    true_indices = np.array([clip.label_index for clip in clips])
    print_recalls("talking clips", true_indices, predictions)
    is_correct = true_indices == predictions["no baseline"]
    is_certain = np.array([not track.uncertain for track in tracks["no baseline"]])
    print_header("mean top score", "not uncertain", "accuracy of those")
    top_score = np.mean([track.scores[track.label] for track in tracks["no baseline"]])
    print_row(*(f"{x:.2f}" for x in (top_score, is_certain.mean(), is_correct[is_certain].mean())))


def measure_onsets(inputs):
    """Simulated: one second in which a neutral tuning face fades to an expressive one."""
    faces, rng = ferplus.load_splits(inputs.fer2013).tuning, np.random.default_rng(0)
    neutral_images = faces.images[faces.labels == 0]
    labels = np.repeat(range(1, len(mien.EMOTIONS)), _ONSETS_PER_LABEL)
    predictions = {"pooled": [], "last frame": [], "top mean score": []}
    for label in labels:
        rest, peak = rng.choice(neutral_images), rng.choice(faces.images[faces.labels == label])
        scores = mien.score_faces(fade_to_peak(rest, peak, rng.uniform(0.7, 1)))
        predictions["pooled"].append(mien.EMOTIONS.index(pool_frames(scores, len(scores)).label))
        predictions["last frame"].append(scores[-1].argmax())
        predictions["top mean score"].append(scores.mean(axis=0).argmax())
    print_recalls("simulated onsets", labels, predictions)


def measure_resting(inputs):
    """Three-second parts of people who sit at a screen, or turn their heads. Nobody acts."""
    paths = sorted((inputs.data_directory / "pulse").glob("*.mp4"))
    columns = "three-second parts that are neutral", "the same by `relative_label`"
    print_header("recording", "label", "uncertain", *columns)
    for path in [*paths, inputs.data_directory / "people" / "two-head-poses.mp4"]:
        analysis = mien.analyze_emotion(path, sample_fps=5, end=60)
        frames = [
            PooledFrame(np.array(list(face.scores.values())), face.quality)
            for row in analysis.frames
            for face in row.faces
            if face.track == analysis.main_track
        ]
        parts = [pool_frames(frames[i : i + 15], 5) for i in range(0, len(frames) - 14, 15)]
        fraction = np.mean([part.label == "neutral" for part in parts])
        means = np.array([list(part.mean_scores.values()) for part in parts])
        labels = [select_relative_label(x, means[:3].mean(axis=0)) for x in means[3:]]
        fractions = f"{fraction:.2f}", f"{labels.count('neutral') / len(labels):.2f}"
        print_row(path.name, analysis.label, analysis.uncertain, *fractions)


def measure_own_models(inputs):
    manifest = inputs.data_directory / "acted" / "manifest.csv"
    print_header("mean recall", "unseen people", "seen people", "each view alone, unseen people")
    for name, mode in MODES.items():
        report = evaluate_emotion(manifest, EmotionTrainingOptions(**mode), Context())
        unseen, seen = report.unseen_people, report.seen_people
        views = ", ".join(f"{view} {x.mean_recall:.2f}" for view, x in unseen.compared.items())
        print_row(name, f"{unseen.mean_recall:.2f}", f"{seen.mean_recall:.2f}", views)


TABLES = [measure_talking, measure_onsets, measure_resting, measure_own_models]
