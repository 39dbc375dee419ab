"""FER2013 images with their FER+ votes, split and scored as the FER+ authors do."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from training.geometry import Array

CLASS_COUNT = 8
TUNING_COUNT = 1500
# FER2013's order is anger, disgust, fear, happiness, sadness, surprise, neutral.
_FERPLUS_INDEX = np.array([4, 5, 6, 1, 3, 2, 0])


@dataclass(frozen=True)
class VotedFaces:
    images: Array
    """uint8 (n, 48, 48)."""
    votes: Array
    """(n, 10) vote counts: eight emotions, unknown, and not a face."""

    def __getitem__(self, rows: Array) -> VotedFaces:
        return VotedFaces(self.images[rows], self.votes[rows])

    @property
    def labels(self) -> Array:
        return np.asarray(self.votes.argmax(axis=1))

    def select_majority(self) -> VotedFaces:
        """The images on which one emotion holds over half of the votes, lone votes aside."""
        votes = np.where(self.votes > 1, self.votes, 0)
        return self[(2 * votes.max(axis=1) > votes.sum(axis=1)) & (self.labels < CLASS_COUNT)]

    def find_unseen(self, seen: VotedFaces) -> Array:
        """A mask of the images that `seen` has no copy of."""
        known = {image.tobytes() for image in seen.images}
        return np.array([image.tobytes() not in known for image in self.images])


@dataclass(frozen=True)
class Splits:
    """`tuning` is a slice of Training that is never trained on; `test` is PublicTest."""

    train: VotedFaces
    tuning: VotedFaces
    test: VotedFaces


def read_faces(source: Path) -> tuple[VotedFaces, Array]:
    """All faces and the name of each one's part.

    `source` is a directory with fer2013.csv and fer2013new.csv, or an .npz of the same columns.
    """
    if not source.is_dir():
        with np.load(source) as arrays:
            return VotedFaces(arrays["images"], arrays["votes"]), arrays["usage"]
    pixels = [np.array(row[1].split(), np.uint8) for row in _read_rows(source / "fer2013.csv")]
    rows = _read_rows(source / "fer2013new.csv")
    votes = np.array([row[2:] for row in rows], np.uint8)
    return VotedFaces(np.reshape(pixels, (-1, 48, 48)), votes), np.array([row[0] for row in rows])


def read_original_labels(source: Path) -> Array:
    """FER2013's own labels in FER+'s order. Beside an .npz they are in fer2013_labels.npy."""
    if not source.is_dir():
        return np.asarray(np.load(source.with_name("fer2013_labels.npy")))
    return _FERPLUS_INDEX[[int(row[0]) for row in _read_rows(source / "fer2013.csv")]]


def select_tuning_rows(row_count: int) -> Array:
    """A mask of the Training rows that are held out."""
    is_tuning = np.zeros(row_count, bool)
    is_tuning[np.random.default_rng(0).permutation(row_count)[:TUNING_COUNT]] = True
    return is_tuning


def load_splits(source: Path) -> Splits:
    faces, usage = read_faces(source)
    training, test = faces[usage == "Training"], faces[usage == "PublicTest"]
    is_tuning = select_tuning_rows(len(training.images))
    train, tuning = training[~is_tuning], training[is_tuning]
    return Splits(
        train=train,
        tuning=tuning[tuning.find_unseen(train)].select_majority(),
        test=test[test.find_unseen(training)].select_majority(),
    )


def _read_rows(path: Path) -> list[list[str]]:
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]
