"""Simulated recordings check each method's implementation, not that stress is detected."""

import numpy as np
import pytest

from harness.thermal import compute_frame_accuracy, get_error, load_lepton_scenes
from mien.datasets.simulation import Simulation, draw_scene

SCENE = draw_scene((120, 90))
CALIBRATION_SPANS = {"calm": "0-20", "stressed": "36-50"}


def simulate_frames(scene=SCENE, **overrides):
    settings = {"seconds": 60, "onset": 30, "thermal_fps": 4, "drift": 2} | overrides
    return np.array(list(Simulation(**settings).generate_thermal_frames(scene)))


def apply_auto_gain(celsius):
    """Convert to 8 bits with a gain and offset that change every 14 s."""
    step = np.arange(len(celsius))[:, None, None] // 56
    return (
        ((celsius - 20 + step % 2) * np.take([11, 8, 12.5, 9, 12], step)).round().astype(np.uint8)
    )


def assert_episode_detected(analysis, onset=30):
    (episode,) = analysis.episodes
    assert analysis.label == "stressed" and abs(episode.start - onset) <= 5
    assert compute_frame_accuracy(analysis, onset) >= 0.9


@pytest.mark.parametrize("unit", ["celsius", "relative"])
def test_one_degree_is_detected_despite_drift_and_gain_steps(make_scorer, unit):
    score = make_scorer(
        simulate_frames() if unit == "celsius" else apply_auto_gain(simulate_frames()), unit=unit
    )
    assert_episode_detected(score())
    assert_episode_detected(score(**CALIBRATION_SPANS))


@pytest.mark.parametrize("unit", ["celsius", "relative"])
def test_drift_gain_steps_and_shutter_pauses_are_not_stress(make_scorer, unit):
    celsius = simulate_frames(cooling=0)
    celsius += np.linspace(0, 0.5, 240)[:, None, None] * np.linspace(-1, 1, 120)
    celsius[104:] -= 0.8
    celsius[100:104], celsius[160:163] = celsius[99], 25
    score = make_scorer(celsius if unit == "celsius" else apply_auto_gain(celsius), unit=unit)
    calm = score()
    assert (calm.label, calm.stressed_fraction, set(calm.drop_reasons)) == ("calm", 0, {"shutter"})
    inconclusive = score(**CALIBRATION_SPANS)
    assert (inconclusive.label, inconclusive.stressed_fraction, inconclusive.episodes) == (
        None,
        None,
        [],
    )
    assert "no more than" in inconclusive.reason and inconclusive.validation.thermal.weight == 0
    assert all(row.score is None and row.dropped for row in inconclusive.frames)


@pytest.mark.parametrize("person", range(3))
def test_simulated_cooling_is_detected_on_real_faces(make_scorer, shared, person):
    scene = load_lepton_scenes(shared)[person]
    cooled = make_scorer(simulate_frames(scene))
    assert_episode_detected(cooled())
    assert_episode_detected(cooled(**CALIBRATION_SPANS))
    calm = make_scorer(simulate_frames(scene, cooling=0))
    assert calm().stressed_fraction == 0 and calm(**CALIBRATION_SPANS).label is None


def test_cooling_over_three_minutes_is_detected(make_scorer):
    score = make_scorer(simulate_frames(seconds=260, onset=50, ramp=180, thermal_fps=2), fps=2)
    for analysis in (score(), score(calm="0-50", stressed="225-245")):
        (episode,) = analysis.episodes
        assert 90 < episode.start < 170 and episode.end == pytest.approx(260)


def test_the_gate_keeps_even_a_large_cooling(make_scorer):
    analysis = make_scorer(simulate_frames(cooling=6))()
    assert analysis.frames_dropped == 0 and analysis.marker.peak_cooling > 5


def test_the_threshold_is_stated_and_rises_with_the_rest_spans_variation(make_scorer):
    steady = make_scorer(simulate_frames())
    assert steady().marker.threshold == 0.4 and steady(threshold=2).label == "calm"
    warm, cool = simulate_frames(cooling=0), simulate_frames(onset=-1)
    oscillation = (0.5 - 0.5 * np.cos(np.arange(240) / 4 * 2 * np.pi / 15))[:, None, None]
    variable = make_scorer(warm + 1.5 * oscillation * (cool - warm))(baseline="0-30")
    assert variable.label == "calm" and variable.marker.threshold > 1
    assert "rest span" in variable.warnings[-1]


def test_a_negative_expression_lowers_the_cooling_needed_but_is_never_enough(make_scorer):
    def add_negative_expression(rgb):
        rgb["negative_expression"] = rgb["time"] >= 30

    assert make_scorer(simulate_frames(cooling=0.38))().label == "calm"
    assert (
        make_scorer(simulate_frames(cooling=0.38), modify_rgb=add_negative_expression)().label
        == "stressed"
    )
    expression_only = make_scorer(simulate_frames(cooling=0), modify_rgb=add_negative_expression)()
    assert expression_only.label == "calm" and expression_only.frames[-1].rgb_score > 0.5


def test_calibration_uses_the_rgb_stream_when_only_it_differs(make_scorer):
    def change_lbp_features(rgb):
        rgb["features"][rgb["time"] >= 30, :120] //= 3

    analysis = make_scorer(simulate_frames(cooling=0), modify_rgb=change_lbp_features)(
        **CALIBRATION_SPANS
    )
    assert_episode_detected(analysis)
    assert analysis.validation.rgb.weight > 0 == analysis.validation.thermal.weight


def test_fitted_rows_are_marked_and_the_rest_span_can_be_anywhere(make_scorer):
    score = make_scorer(simulate_frames(onset=-1, recovery=30))
    assert score().label == "calm"
    late = score(baseline="45-60")
    assert late.episodes[0].start == 0 and late.baseline == [(45, 60)]
    assert [row.fitted for row in late.frames] == [row.time >= 45 for row in late.frames]
    assert "after the RGB video has ended" in get_error(score, baseline="70-90").message


def test_insufficient_data_gives_a_reason_and_keeps_the_temperatures(make_scorer):
    score = make_scorer(simulate_frames(seconds=12))
    for options in (
        {},
        {"baseline": "0-1"},
        {"baseline": "0-30"},
        {"calm": "0-4", "stressed": "6-9"},
    ):
        analysis = score(**options)
        assert analysis.label is None and "too short" in analysis.reason
        assert all(row.stressed is None and row.nose < row.forehead for row in analysis.frames)
    assert score(baseline="0-5").label == "calm"


def test_a_saturated_face_is_reported_and_not_scored(make_scorer):
    saturated = ((simulate_frames(seconds=6) - 20) * 20).clip(0, 255).astype(np.uint8)
    analysis = make_scorer(saturated, unit="relative")()
    assert analysis.label is None and "saturated" in analysis.reason
    assert {(row.dropped, row.forehead) for row in analysis.frames} == {("saturated", None)}
