from pathlib import Path
from typing import NamedTuple

import pytest

from harness.labelled_clips import write_gestures, write_smilers, write_talkers
from mien.core.context import Context
from mien.emotion.dynamic.report import EmotionReport
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.emotion.training.trainer import train_emotion


class TrainedModel(NamedTuple):
    data: Path
    model: str
    report: EmotionReport


def _train_model(path_factory, write_clips, **options):
    data, outputs = write_clips(path_factory.mktemp("clips")), path_factory.mktemp("model")
    report = train_emotion(
        data, EmotionTrainingOptions(**options), Context(output_directory=outputs)
    )
    return TrainedModel(data, str(outputs / "model.mien"), report)


@pytest.fixture(scope="session")
def gestures(tmp_path_factory):
    return _train_model(tmp_path_factory, write_gestures, region="frame")


@pytest.fixture(scope="session")
def talkers(tmp_path_factory):
    return _train_model(tmp_path_factory, write_talkers, paper=True)


@pytest.fixture(scope="session")
def smilers(tmp_path_factory):
    return _train_model(tmp_path_factory, write_smilers)
