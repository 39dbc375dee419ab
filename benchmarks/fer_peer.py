"""Runs the `fer` package with its defaults, inside its own environment. Prints one JSON line."""

import json
import sys

import cv2
import numpy as np
from fer.fer import FER


def classify_faces(path):
    """Return the label of each face crop in an NPY file."""
    classifier, labels = FER(offsets=(0, 0)), []
    for face in np.load(path):
        (detection,) = classifier.detect_emotions(np.dstack([face] * 3), [(0, 0, 48, 48)])
        labels.append(max(detection["emotions"], key=detection["emotions"].get))
    return labels


if __name__ == "__main__":
    cv2.setNumThreads(1)
    print(json.dumps(classify_faces(sys.argv[1])))
