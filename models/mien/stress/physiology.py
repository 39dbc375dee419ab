"""Pulse and breathing, from the skin colours and nostril values in a feature file."""

from typing import Literal

import numpy as np

from mien.signals.breathing import estimate_breathing
from mien.signals.pulse import PulseEstimator
from mien.signals.schema import RateWindow
from mien.stress.feature_arrays import PairMetadata
from mien.stress.feature_file import FeatureFile

Rate = Literal["pulse", "breathing"]
RATES: tuple[Rate, ...] = ("pulse", "breathing")


def estimate_rates(file: FeatureFile, metadata: PairMetadata) -> dict[Rate, list[RateWindow]]:
    """Return each rate's windows on the rows' clock; none if `file` lacks the rate's input."""
    windows: dict[Rate, list[RateWindow]] = {"pulse": [], "breathing": []}
    if file.has_array("rgb", "skin"):
        estimator = PulseEstimator()
        for chunk in file.iter_chunks("rgb", ["time", "skin"]):
            visible = chunk[np.isfinite(chunk["skin"]).all(axis=1)]
            for time, sample in zip(visible["time"].tolist(), visible["skin"], strict=True):
                estimator.add_sample(time, sample)
        windows["pulse"] = estimator.get_windows()
    if file.has_array("thermal", "nostrils"):
        thermal = file.read_arrays("thermal", ["time", "nostrils", "is_repeated"])
        time = thermal["time"] + metadata.offset.seconds
        is_used = (time >= 0) & (time <= metadata.duration) & ~thermal["is_repeated"]
        windows["breathing"] = estimate_breathing(time[is_used], thermal["nostrils"][is_used])
    return windows
