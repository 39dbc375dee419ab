"""Labelled clips from a manifest, a directory per label, or a RAVDESS or CREMA-D download."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from mien.core.errors import MienError
from mien.emotion.dynamic.report import SkippedClip
from mien.io.archive import is_system_file
from mien.io.manifest import (
    find_manifest,
    normalize_name,
    read_manifest,
    skip_wrapper_directories,
    unify_spellings,
)
from mien.io.manifest_columns import SUBJECT_ALIASES
from mien.io.spelling import is_misspelling
from mien.io.video.suffixes import VIDEO_SUFFIXES
from mien.registry.model_file import MAX_LABEL_LENGTH

COLUMNS = ("video", "label")
ALIASES = {
    **dict.fromkeys(["file", "filename", "file_name", "path", "clip"], "video"),
    **dict.fromkeys(["emotion", "class"], "label"),
    **SUBJECT_ALIASES,
}
# Modality, channel, emotion, intensity, statement, repetition and actor.
_RAVDESS_PATTERN = re.compile(
    r"0[12]-(?P<take>0[12]-0(?P<emotion>[1-8])(-\d\d){3}-(?P<actor>\d\d))"
)
_CREMA_D_PATTERN = re.compile(
    r"(?P<take>(?P<actor>\d{4})_[A-Z]{3}_(?P<emotion>ANG|DIS|FEA|HAP|NEU|SAD)_[A-Z]{1,2})"
)
_CORPUS_EMOTIONS = {
    "1": "neutral", "2": "calm", "3": "happiness", "4": "sadness", "5": "anger", "6": "fear",
    "7": "disgust", "8": "surprise", "ANG": "anger", "DIS": "disgust", "FEA": "fear",
    "HAP": "happiness", "NEU": "neutral", "SAD": "sadness",
}  # fmt: skip
_CORPUS_DIRECTORY_PATTERN = re.compile(r"actor_\d+|videoflash|videomp4", re.IGNORECASE)


@dataclass(frozen=True)
class Clip:
    path: Path
    name: str
    """The relative path, for messages."""
    label: str
    subject: str | None
    line: int | None = None
    """The line of the manifest, if the clip comes from one."""

    def format_reason(self, reason: str) -> str:
        """Return `reason` with the clip's line number, if it has one."""
        return f"Line {self.line}: {reason}" if self.line else reason


@dataclass
class Dataset:
    clips: list[Clip]
    skipped: list[SkippedClip]

    def skip_clip(self, name: str, reason: object) -> None:
        self.skipped.append(SkippedClip(video=name[:300], reason=str(reason)[:500]))

    def make_unusable_error(self, requirement: str) -> MienError:
        """Return an `unusable_data` error that states `requirement` and the first skipped clips."""
        examples = "".join(f"\n{clip.video}: {clip.reason}" for clip in self.skipped[:5])
        summary = f" Clips that could not be used: {len(self.skipped)}." if self.skipped else ""
        return MienError("unusable_data", f"{requirement}{summary}{examples}")


def read_dataset(data: Path, trusted: bool) -> Dataset:
    """List the labelled clips in `data`, a manifest or a directory, sorted by path.

    Unless `trusted`, a manifest may only name files inside `data`. Invalid entries go to
    `Dataset.skipped`. Raises `MienError` for an invalid manifest, or if no clip remains.
    """
    manifest = find_manifest(data, COLUMNS, aliases=ALIASES)
    if manifest is not None:
        raw_dataset = _read_manifest_clips(manifest, None if trusted else data)
    else:
        raw_dataset = _read_directory_clips(skip_wrapper_directories(data))
    dataset = _normalize_dataset(raw_dataset)
    if not dataset.clips:
        raise dataset.make_unusable_error(
            "No labelled clips were found. Give a manifest with the columns video and label, a "
            "directory per label, or a RAVDESS or CREMA-D download."
        )
    return dataset


def _read_manifest_clips(manifest: Path, root: Path | None) -> Dataset:
    dataset = Dataset([], [])
    for row in read_manifest(manifest, COLUMNS, aliases=ALIASES, root=root):
        name = row.cells.get("video", f"line {row.line}")
        try:
            path = row.resolve_path("video")
        except MienError as error:
            dataset.skip_clip(name, error)
            continue
        label, subject = row.cells.get("label", ""), row.cells.get("subject")
        dataset.clips.append(Clip(path, name, label, subject, row.line))
    return dataset


def _find_misspelled_labels(clips: list[Clip]) -> dict[str, str]:
    """Map each label of a single clip to a frequent label that it misspells, if there is one."""
    counts = Counter(clip.label for clip in clips if clip.line)
    frequent_labels = [label for label, count in counts.most_common(100) if count >= 3]
    return {
        label: frequent_label
        for label, count in counts.items()
        if count == 1 and len(label) > 3 and label.isalpha()
        for frequent_label in frequent_labels
        if is_misspelling(normalize_name(label), normalize_name(frequent_label))
    }


def _read_directory_clips(root: Path) -> Dataset:
    files = [path.relative_to(root) for path in _list_files(root)]
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    corpus_matches = {
        file: match
        for file in videos
        if (match := _RAVDESS_PATTERN.fullmatch(file.stem) or _CREMA_D_PATTERN.fullmatch(file.stem))
    }
    has_corpus_layout = any(
        len(file.parts) == 1 or _CORPUS_DIRECTORY_PATTERN.fullmatch(file.parent.name)
        for file in corpus_matches
    )
    dataset, seen_takes = Dataset([], []), set()
    for file in videos if has_corpus_layout else files:
        name, match = _replace_surrogates(file.as_posix()), corpus_matches.get(file)
        subject = match["actor"] if match else None
        if not has_corpus_layout and len(file.parts) > 1:
            dataset.clips.append(
                Clip(root / file, name, _replace_surrogates(file.parts[0]), subject)
            )
        elif match is None:
            if file.suffix.lower() in VIDEO_SUFFIXES:
                dataset.skip_clip(name, "Neither its directory nor its file name gives a label.")
        # RAVDESS has every take twice, with sound and without.
        elif match["take"] not in seen_takes:
            seen_takes.add(match["take"])
            label = _CORPUS_EMOTIONS[match["emotion"]]
            dataset.clips.append(Clip(root / file, name, label, subject))
    if not has_corpus_layout and not all(clip.subject for clip in dataset.clips):
        dataset.clips = [replace(clip, subject=None) for clip in dataset.clips]
    return dataset


def _list_files(root: Path) -> list[Path]:
    """List files recursively, following top-level symlinks, which label directories often are."""
    entries = [path for child in root.iterdir() for path in (child, *child.rglob("*"))]
    return sorted(
        path for path in entries if not is_system_file(path.relative_to(root)) and path.is_file()
    )


def _replace_surrogates(name: str) -> str:
    """Make a file name that is not valid UTF-8 serialisable as JSON."""
    return name.encode(errors="replace").decode()


def _normalize_dataset(raw_dataset: Dataset) -> Dataset:
    """Unify label spellings, skip invalid and duplicate entries, and sort by path."""
    dataset = Dataset([], raw_dataset.skipped)
    clips = [
        replace(clip, label=label, subject=clip.subject and normalize_name(clip.subject))
        for clip, label in zip(
            raw_dataset.clips,
            unify_spellings(clip.label for clip in raw_dataset.clips),
            strict=True,
        )
    ]
    has_subjects = any(clip.subject for clip in clips)
    annotation_counts = Counter(
        path for path, *_ in {(clip.path, clip.label, clip.subject) for clip in clips}
    )
    clips_by_path: dict[Path, Clip] = {}
    intended_labels = _find_misspelled_labels(clips)
    for clip in clips:
        reason = None
        if not clip.label:
            reason = "It has no label."
        elif clip.label in intended_labels:
            reason = (
                f"No other clip has the label {clip.label!r}; the nearest is "
                f"{intended_labels[clip.label]!r}."
            )
        elif len(clip.label) > MAX_LABEL_LENGTH or re.search(r"[\0-\x1f\x7f-\x9f]", clip.label):
            reason = f"Its label has over {MAX_LABEL_LENGTH} characters, or a control character."
        elif has_subjects and not clip.subject:
            reason = "It has no subject, although other clips have one."
        elif annotation_counts[clip.path] > 1:
            reason = "It is listed with different labels or subjects."
        elif clips_by_path.setdefault(clip.path, clip) is not clip:
            reason = "It is listed twice, and used once."
        if reason:
            dataset.skip_clip(clip.name, clip.format_reason(reason))
    dataset.clips = [clips_by_path[path] for path in sorted(clips_by_path)]
    return dataset
