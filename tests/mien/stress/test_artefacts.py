"""No artefact of the camera or of the pose decides a verdict. All cooling here is simulated."""

import numpy as np
import pytest

from harness.thermal import LEPTON_OPTIONS
from mien import analyze_stress
from mien.datasets.simulation import Simulation, draw_scene

CALIBRATION_SPANS = {"calm": "0-14", "stressed": "20-32"}


def simulate_frames(person=0, **overrides):
    settings = {"seconds": 32, "onset": 18, "thermal_fps": 4, "seed": person} | overrides
    scene = draw_scene((120, 90), person)
    return np.array(list(Simulation(**settings).generate_thermal_frames(scene)))


def add_defective_pixels(frames, rng):
    """Add dead, hot and stuck pixels, a cluster at the nose, a column, and flickering pixels."""
    low, high = frames.min(), frames.max()
    dead = 0 if frames.dtype == np.uint8 else -273.15
    for value in (dead, 255, rng.uniform(low, high)):
        frames[:, rng.random(frames.shape[1:]) < 0.002] = value
    top, left, side = rng.integers((40, 56, 1), (46, 64, 4))
    frames[rng.integers(100) :, top : top + side, left : left + side] = rng.choice([dead, low])
    frames[:, :, rng.integers(120)] = dead
    frames[rng.random(frames.shape) < 0.001] = dead
    return frames


def change_gain(celsius, rng):
    """Convert to 8 bits, with another gain, offset and gamma from a random frame on."""
    levels, start = (celsius - 20) / 18, rng.integers(48, 100)
    gamma = rng.choice([1, rng.uniform(0.6, 1.8)])
    levels[start:] = rng.uniform(0, 0.05) + rng.uniform(0.6, 1) * levels[start:] ** gamma
    return (250 * levels).round().astype(np.uint8)


def equalize_histogram(celsius):
    levels = np.linspace(20, 38, 512)
    curves = (np.searchsorted(np.sort(frame, axis=None), levels) / frame.size for frame in celsius)
    pairs = zip(celsius, curves, strict=True)
    return np.array([np.interp(frame, levels, 250 * curve) for frame, curve in pairs], np.uint8)


@pytest.mark.parametrize("seed", range(4))
def test_defective_pixels_change_no_verdict(make_scorer, seed):
    rng, cooling = np.random.default_rng(seed), seed % 2
    score = make_scorer(add_defective_pixels(simulate_frames(seed, cooling=cooling), rng))
    analysis = score()
    assert analysis.label == ("stressed" if cooling else "calm")
    assert all(abs(episode.start - 18) <= 5 for episode in analysis.episodes)
    assert score(**CALIBRATION_SPANS).label == ("stressed" if cooling else None)


def test_combined_artefacts_flip_no_verdict(make_scorer):
    labels = []
    for seed in range(8):
        rng, cooling = np.random.default_rng(seed), seed % 2
        turn, turn_start = tuple(rng.normal(0, (12, 6))), rng.uniform(8, 24)
        turn_span = (turn_start, turn_start + rng.uniform(3, 20))
        frames = simulate_frames(seed, cooling=cooling, turn=turn, turn_span=turn_span)
        gap_start = rng.integers(120)
        frames[gap_start : gap_start + rng.integers(20)] = 22
        unit = "relative" if seed % 4 < 2 else "celsius"
        frames = change_gain(frames, rng) if unit == "relative" else frames
        score = make_scorer(add_defective_pixels(frames, rng), unit=unit)
        labels.append(score().label)
        for label in (labels[-1], score(**CALIBRATION_SPANS).label):
            assert label in (None, "stressed" if cooling else "calm"), seed
    assert labels.count(None) <= len(labels) / 2


@pytest.mark.parametrize("gain", [0.6, 0.9, 1.1, 1.4])
@pytest.mark.parametrize("cooling", [0, 1])
def test_a_gain_step_in_degrees_flips_no_verdict(make_scorer, gain, cooling):
    frames = simulate_frames(cooling=cooling)
    frames[68:] = 28 + gain * (frames[68:] - 28)
    score = make_scorer(frames)
    for analysis in (score(), score(**CALIBRATION_SPANS)):
        assert analysis.label in (None, "stressed" if cooling else "calm")


def test_a_pose_without_rest_frames_is_dropped_and_a_pose_with_them_is_scored(make_scorer):
    score = make_scorer(simulate_frames(cooling=0, turn=(20, 0), turn_span=(16, 22)))
    analysis = score()
    assert analysis.label == "calm"
    assert {row.dropped for row in analysis.frames if 16.5 < row.time < 21.5} == {"unmatched_pose"}
    assert "unmatched_pose" not in score(baseline="0-19").drop_reasons


def test_cooling_only_in_an_unmatched_pose_is_not_calm(make_scorer):
    analysis = make_scorer(simulate_frames(onset=25, turn=(20, 0), turn_span=(25, 32)))()
    assert analysis.label is None and "head pose" in analysis.reason


@pytest.mark.parametrize("is_cooled", [False, True])
def test_an_rgb_tilt_alone_drops_no_row(make_scorer, is_cooled):
    def tilt_rgb(rgb):
        is_tilted = rgb["time"] >= 18
        rgb["head_pose"][is_tilted] += (25, 0, 30)
        rgb["features"][is_tilted, :120] //= 3
        rgb["reference_id"][is_tilted] = 1000 + np.arange(is_tilted.sum())

    score = make_scorer(simulate_frames(cooling=int(is_cooled)), modify_rgb=tilt_rgb)
    analysis = score()
    assert (analysis.label, analysis.frames_dropped) == ("stressed" if is_cooled else "calm", 0)
    assert analysis.frames[-1].rgb_score is None
    assert score(**CALIBRATION_SPANS).label == ("stressed" if is_cooled else None)


@pytest.mark.parametrize("arm_celsius", [30, 33, 34])
@pytest.mark.parametrize("arm_frames", [np.s_[72:], np.s_[:72]])
def test_an_arm_under_histogram_equalisation_is_not_stress(make_scorer, arm_celsius, arm_frames):
    celsius = simulate_frames(cooling=0, drift=0)
    arm = celsius[arm_frames, -14:]
    arm[:] = np.random.default_rng(0).normal(arm_celsius, 0.5, arm.shape)
    score = make_scorer(equalize_histogram(celsius), unit="relative")
    assert score().label != "stressed" and score(**CALIBRATION_SPANS).label is None


def test_cooling_below_the_range_of_a_tone_correction_gives_no_verdict(make_scorer):
    levels = (simulate_frames() - 20) / 18
    levels[60:] **= 0.5
    analysis = make_scorer((250 * levels).astype(np.uint8), unit="relative")()
    assert analysis.label is None and analysis.reason
    assert analysis.frames[-1].dropped == "tone_curve"


def test_the_marker_of_relative_input_is_a_fraction_of_the_contrast(make_scorer):
    levels = (simulate_frames() - 20) / 18
    analysis = make_scorer((250 * levels).astype(np.uint8), unit="relative")()
    assert analysis.episodes[0].start == pytest.approx(18, abs=2)
    # The marker is in the unit of the option: 1 degree is about 0.08 of the contrast.
    assert analysis.marker.threshold == 0.04 and 0.05 < analysis.marker.peak_cooling < 0.12


@pytest.mark.parametrize("cooling", [0, 1])
def test_calm_requires_coverage_and_stressed_does_not(make_scorer, cooling):
    frames = simulate_frames(seconds=60, onset=14, cooling=cooling)
    frames[88:] = 22
    analysis = make_scorer(frames)()
    assert analysis.coverage == pytest.approx(22 / 60, abs=0.02)
    assert analysis.label == ("stressed" if cooling else None)
    assert cooling or "of the recording was scored" in analysis.reason


@pytest.mark.parametrize("name", ["control", "one-dead-pixel", "dead-pixels"])
def test_dead_pixel_cases(shared, name):
    directory = shared / "cases" / "thermal"
    paths = directory / "partner-rgb.mp4", directory / f"{name}.mkv"
    analysis = analyze_stress(*paths, thermal_scale="decikelvin")
    assert analysis.episodes[0].start == pytest.approx(14, abs=1)


def test_histogram_gain_case(shared):
    directory = shared / "cases" / "thermal"
    analysis = analyze_stress(directory / "histogram-agc-rgb.mp4", directory / "histogram-agc.mp4")
    assert analysis.label == "calm" and "tone curve" in analysis.warnings[-1]


def test_a_real_head_turn_is_not_stress(shared, tmp_path):
    stack = np.load(shared / "thermal" / "lepton" / "20210324-043703.npy")
    indices = np.r_[np.resize(np.r_[98:126], 135), np.resize(np.r_[35:86], 135)]
    np.save(tmp_path / "turn.npy", stack[indices])
    for options in ({}, CALIBRATION_SPANS):
        analysis = analyze_stress(thermal=tmp_path / "turn.npy", **LEPTON_OPTIONS, **options)
        assert analysis.label is None and "head pose" in analysis.reason
