from types import SimpleNamespace

import numpy as np
import pytest

from harness.clips import draw_face, make_blank_image
from harness.expressions import make_scores, pool_frames
from mien import EMOTIONS
from mien.core.settings import LibrarySettings
from mien.emotion.evidence import PooledFrame
from mien.emotion.speech import SpeechMeter, SpeechStatistics, load_speech_model
from mien.faces import FaceTracker, load_detector
from mien.io.video import Frame

NEUTRAL = make_scores(neutral=0.9)


@pytest.fixture(scope="module")
def face():
    frame = Frame.from_array(draw_face(make_blank_image(), 160, 110, 110)[..., ::-1], 0, 0)
    return FaceTracker(load_detector(LibrarySettings())).track_frame(frame)[0]


def measure_lips(face, gaps, fps=25):
    """Return the samples of `face` with simulated lip `gaps`, in face sizes."""
    meter, samples = SpeechMeter(), []
    for index, gap in enumerate(gaps):
        landmarks = face.landmarks.copy()
        landmarks[14] = landmarks[13] + (0, gap * face.roi.size, 0)
        measurements = SimpleNamespace(face=face._replace(landmarks=landmarks))
        samples.append(meter.measure_face(index / fps, measurements))
    return samples


def sum_samples(samples, scores=NEUTRAL):
    statistics = SpeechStatistics()
    for sample in samples:
        statistics.add_sample(sample, scores, 1)
    return statistics


def make_syllables(fps=25):
    return 0.05 * np.sin(2.3 * np.pi * np.arange(3 * fps) / fps) ** 2


@pytest.mark.parametrize("fps", [10, 25, 120])
def test_syllables_are_speech_at_any_frame_rate(face, fps):
    assert sum_samples(measure_lips(face, make_syllables(fps), fps)).talking_weight == 1


@pytest.mark.parametrize(
    "gaps",
    [np.linspace(0, 0.2, 25), 0.2 * np.hanning(50), np.random.default_rng(0).uniform(0, 0.01, 75)],
    ids=["onset", "onset and offset", "jitter"],
)
def test_an_expression_is_not_speech(face, gaps):
    assert sum_samples(measure_lips(face, gaps)).talking_weight == 0


def test_mouth_shapes_in_speech_do_not_label_a_track(face):
    gaps = make_syllables()
    scores = [make_scores(surprise=0.8) if gap > 0.043 else NEUTRAL for gap in gaps]
    samples = measure_lips(face, gaps)
    talking = [PooledFrame(x, speech=sample) for x, sample in zip(scores, samples, strict=True)]
    assert (pool_frames(scores).label, pool_frames(talking).label) == ("surprise", "neutral")


def test_a_held_smile_labels_a_talking_track(face):
    samples = measure_lips(face, np.tile(make_syllables(), 3))
    scores = [make_scores(happiness=0.97)] * 30 + [NEUTRAL] * (len(samples) - 30)
    frames = [PooledFrame(x, speech=sample) for x, sample in zip(scores, samples, strict=True)]
    assert pool_frames(frames).label == "happiness"


def test_a_baseline_lowers_the_label_that_it_shares_with_the_track(face):
    sad = make_scores(sadness=0.6, neutral=0.3)
    model = load_speech_model()
    # The drawn face is rigid, so it is given the variation of neutral speech.
    variances = model.neutral_features ** np.repeat([2, 4], [8, 224])
    samples = measure_lips(face, make_syllables())
    talking = sum_samples([sample._replace(variances=variances) for sample in samples], sad)
    silent = sum_samples(measure_lips(face, [0] * 25), sad)
    for rest in (talking, silent):
        assert model.score_track(talking, rest)[3] < model.score_track(talking)[3]


def test_a_few_angry_frames_count_for_more_than_as_many_surprised_ones(face):
    samples = measure_lips(face, make_syllables())

    def compute_gain(label):
        statistics = sum_samples(samples[:8], make_scores(**{label: 0.6, "neutral": 0.3}))
        mixed = statistics.merge(sum_samples(samples[8:]))
        scores = [load_speech_model().score_track(x) for x in (mixed, sum_samples(samples))]
        return np.divide(*scores)[EMOTIONS.index(label)]

    assert compute_gain("anger") > 1.5 * compute_gain("surprise")


def test_variation_does_not_grow_with_a_slow_change_of_the_face(face):
    def measure_variation(seconds):
        meter, times = SpeechMeter(), np.arange(0, seconds, 0.1)
        faces = [face._replace(embedding=face.embedding + 0.01 * time) for time in times]
        measurements = [SimpleNamespace(face=x) for x in faces]
        samples = map(meter.measure_face, times, measurements, strict=True)
        return sum_samples(samples).compute_features()[1][8:].mean()

    assert measure_variation(60) == pytest.approx(measure_variation(15), rel=0.1)
