"""Fit the scores' calibration and the speech classifier to the installed face network.

python -m training.calibrate FER2013 TALKING_MANIFEST CACHE_DIRECTORY

It needs no PyTorch, and rewrites calibration.npz and speech.npz beside the network's weights.
"""

import argparse
from pathlib import Path

import numpy as np

import mien.networks
from mien.emotion.speech import SPEECH_MODEL_FILE
from mien.networks.calibration import CALIBRATION_FILE
from training.clips import measure_speech, read_clips, track_main_face
from training.ferplus import load_splits
from training.fit_scores import fit_calibration
from training.fit_speech import fit_speech_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fer2013", type=Path)
    parser.add_argument("manifest", type=Path, help="talking clips: video, label, subject")
    parser.add_argument("cache_directory", type=Path)
    arguments = parser.parse_args()
    directory = Path(mien.networks.__file__).with_name("weights")
    splits = load_splits(arguments.fer2013)
    calibration = fit_calibration(splits.train.select_majority(), splits.tuning)
    np.savez(directory / CALIBRATION_FILE, allow_pickle=False, **calibration._asdict())
    # The speech statistics depend on the scores, so they are measured with the new calibration.
    clips = read_clips(arguments.manifest)
    statistics = [measure_speech(track_main_face(x.path, arguments.cache_directory)) for x in clips]
    model = fit_speech_model(clips, statistics)
    np.savez(directory / SPEECH_MODEL_FILE, allow_pickle=False, **model._asdict())


if __name__ == "__main__":
    main()
