"""Simulated rates check the implementation; they are no evidence about real breathing."""

import numpy as np
import pytest

from mien import analyze_stress
from mien.core.context import Context
from mien.datasets.simulation import Simulation, draw_scene
from mien.stress.methods.model import load_model
from mien.stress.schema import StressTrainingOptions
from mien.stress.training.trainer import train_stress

NPY_OPTIONS = {"thermal_fps": 9, "thermal_scale": "centikelvin"}


@pytest.mark.parametrize("rate", [8, 17, 30])
def test_breathing_is_found_within_one_a_minute(tmp_path, rate):
    simulation = Simulation(30, cooling=0, breathing_rate=rate, seed=rate)
    thermal = simulation.write_npy(tmp_path / "t.npy", draw_scene(person=rate))
    analysis = analyze_stress(thermal=thermal, **NPY_OPTIONS)
    rates = [window.bpm for window in analysis.breathing if window.bpm]
    assert analysis.label == "calm" and len(rates) >= 0.75 * len(analysis.breathing)
    assert rates == pytest.approx([rate] * len(rates), abs=1)
    row = analysis.frames[135]
    assert row.breathing_change == pytest.approx(row.breathing - analysis.rest_breathing)


def test_no_breathing_gives_no_rate(extracted):
    result = extracted[1]
    assert result.breathing and result.rest_breathing is None
    assert not any(window.bpm for window in result.breathing + result.pulse)


def test_breathing_is_a_feature_of_the_svm_methods_only(tmp_path):
    scene = draw_scene((120, 90))
    parts = [
        list(
            Simulation(80, cooling=0, breathing_rate=rate, thermal_fps=3).generate_thermal_frames(
                scene
            )
        )
        for rate in (12, 27)
    ]
    np.save(thermal := tmp_path / "t.npy", parts[0][:120] + parts[1][120:])
    options = {"thermal_fps": 3, "thermal_scale": "celsius"}
    assert analyze_stress(thermal=thermal, **options).label == "calm"
    calibrated = analyze_stress(thermal=thermal, calm="0-34", stressed="46-80", **options)
    assert calibrated.label == "stressed" and calibrated.validation.breathing.weight > 0

    Simulation(80, rgb_fps=2).write_rgb(tmp_path / "rgb.mp4")
    (manifest := tmp_path / "study.csv").write_text(
        "rgb,thermal,start,end,label\nrgb.mp4,t.npy,0,34,calm\nrgb.mp4,t.npy,46,80,stressed\n"
    )
    context, model_path = Context(output_directory=tmp_path), tmp_path / "model.mien"
    train_stress(manifest, StressTrainingOptions(paper=True, **options), context)
    assert load_model(model_path).svms.keys() == {"rgb", "thermal"}
    train_stress(manifest, StressTrainingOptions(**options), context)
    assert load_model(model_path).fusion.weights["breathing"] > 0
    analysis = analyze_stress(thermal=thermal, model=str(model_path), **options)
    assert analysis.episodes[0].start == pytest.approx(40, abs=5)
