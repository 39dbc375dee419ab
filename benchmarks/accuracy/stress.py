"""Accuracy of the stress methods (simulated), the marker (real means) and the thermal readers."""

import csv
from collections import defaultdict
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

import mien
from benchmarks.common import (
    print_header,
    print_row,
)
from harness.clips import write_clip
from harness.thermal import (
    compute_face_correlations,
    load_lepton_scenes,
    loop_clip_frames,
)
from harness.turning_head import (
    create_turns,
    measure_nose_errors,
    render_turning_thermal,
    write_turning_rgb,
)
from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.datasets.simulation import Simulation
from mien.stress.methods.baseline import COOLING_THRESHOLDS
from mien.stress.pipeline import rescore_stress, run_stress
from mien.stress.schema import FEATURES_FILE, RescoreOptions, StressOptions, StressTrainingOptions
from mien.stress.training.trainer import train_stress

LEPTON_OPTIONS = {"thermal_fps": 9, "thermal_scale": "centikelvin"}


def measure_simulated(inputs):
    """Three real Lepton faces, each beside an unrelated real RGB clip. Models leave one out."""
    directory = inputs.scratch_directory
    clips = ["WolfgangLanger_Pexels.mp4", "1001_DFA_ANG_XX.flv", "carphone_pristine.mp4"]
    scenarios = {
        "1 degree at once": Simulation(180, onset=90),
        "1 degree over 3 minutes": Simulation(300, onset=60, ramp=180),
        "no cooling": Simulation(180, cooling=0),
    }
    spans = dict.fromkeys(scenarios, "120-150") | {"1 degree over 3 minutes": "240-270"}
    settings, outcomes_by_method = LibrarySettings(cache_dir=directory), defaultdict(list)
    for person, (scene, clip) in enumerate(
        zip(load_lepton_scenes(inputs.data_directory), clips, strict=True)
    ):
        write_clip(
            directory / f"{person}.mp4",
            loop_clip_frames(inputs.data_directory / "faces" / clip, 300 * 30, (320, 240)),
            30,
        )
        for scenario_index, simulation in enumerate(scenarios.values()):
            simulation = replace(simulation, seed=3 * person + scenario_index)
            thermal = simulation.write_npy(directory / f"{person}-{scenario_index}.npy", scene)
            context = Context(settings, output_directory=directory / f"{person}-{scenario_index}")
            run_stress(
                directory / f"{person}.mp4", thermal, StressOptions.parse(LEPTON_OPTIONS), context
            )
    for person in range(3):
        (directory / "study.csv").write_text(
            "rgb,thermal,subject,start,end,label\n"
            + "".join(
                f"{other}.mp4,{other}-0.npy,{other},{span}\n"
                for other in {0, 1, 2} - {person}
                for span in ("0,90,calm", "90,180,stressed")
            )
        )
        options = StressTrainingOptions.parse(LEPTON_OPTIONS)
        train_stress(
            directory / "study.csv", options, Context(settings, output_directory=directory)
        )
        for scenario_index, (scenario, simulation) in enumerate(scenarios.items()):
            calibrated = {"calm": "0-60", "stressed": spans[scenario]}
            for method in ({}, calibrated, {"model": str(directory / "model.mien")}):
                rows, features = [], directory / f"{person}-{scenario_index}" / FEATURES_FILE
                context = Context(settings, emit_row=rows.append)
                result = rescore_stress(features, RescoreOptions.parse(method), context)
                outcomes_by_method[scenario, result.method].append(
                    _summarize_outcome(simulation, result, rows)
                )
    print_header("recording", "method", "labels", "first episode after onset, s", "frame accuracy")
    for key, outcomes in outcomes_by_method.items():
        print_row(*key, *(", ".join(column) for column in zip(*outcomes, strict=True)))


def _summarize_outcome(simulation, result, rows):
    """Return the label, onset delay and frame accuracy. Frames during a ramp are excluded."""
    drops = [
        (row, simulation.get_nose_cooling(row.time))
        for row in rows
        if not (row.dropped or row.fitted)
    ]
    is_correct = [row.stressed == (drop > 0) for row, drop in drops if drop in (0, 1)]
    delay = f"{result.episodes[0].start - simulation.onset:.1f}" if result.episodes else "-"
    return result.label or "null", delay, f"{np.mean(is_correct):.1%}" if is_correct else "-"


def measure_turns(inputs):
    """The nose's placement on three real Lepton faces, mapped on to a simulated turning head."""
    directory, turns = inputs.scratch_directory, create_turns(24, 28, 14)
    videos = {"thermal alone": None, "with RGB": write_turning_rgb(directory / "rgb.mp4", turns)}
    errors = defaultdict(list)
    for scene in load_lepton_scenes(inputs.data_directory):
        images, tips = render_turning_thermal(scene, turns)
        for name, rgb in videos.items():
            errors[name] += [*measure_nose_errors(rgb, images, tips, directory)[turns.any(axis=1)]]
    print_header("streams", "frames with a nose", "median error, face widths", "largest")
    for name, values in errors.items():
        median, largest = (f"{x:.3f}" for x in np.nanpercentile(values, [50, 100]))
        print_row(name, f"{np.isfinite(values).mean():.0%}", median, largest)


def measure_breathing(inputs):
    """Simulated breathing on real Lepton faces at 9 fps, with head motion, noise and drift."""
    path = inputs.scratch_directory / "breathing.npy"
    print_header("simulated breaths a minute", "windows with a rate", "largest error")
    for rate in (8, 12, 20, 30):
        rates = []
        for seed, scene in enumerate(load_lepton_scenes(inputs.data_directory)):
            Simulation(40, cooling=0, breathing_rate=rate, seed=seed).write_npy(path, scene)
            windows = mien.analyze_stress(thermal=path, **LEPTON_OPTIONS).breathing
            rates += [window.bpm for window in windows]
        errors = [abs(bpm - rate) for bpm in rates if bpm]
        print_row(rate, f"{len(errors)} of {len(rates)}", f"{max(errors, default=np.nan):.2f}")


def measure_marker(inputs):
    """Test the default marker on real two-minute means, with grey level 0 as the background."""
    segments = defaultdict(lambda: defaultdict(list))
    text = (inputs.data_directory / "thermal" / "rest-and-stress.csv").read_text()
    for row in csv.DictReader(text.splitlines()):
        ratio = float(row["nose_tip"]) / float(row["forehead"])
        segments[row["person"]][row["condition"]].append(ratio)
    people = segments.values()
    stress = [
        np.mean(ratios["rest"]) - np.mean(ratios["stress"])
        for ratios in people
        if ratios["rest"] and ratios["stress"]
    ]
    rest = [
        first - second for ratios in people for first, second in islice(pairwise(ratios["rest"]), 1)
    ]
    print_header("threshold", "hits, rest to stress", "false alarms, rest to rest")
    for threshold in (
        COOLING_THRESHOLDS["relative"] / 2,
        COOLING_THRESHOLDS["relative"],
        2 * COOLING_THRESHOLDS["relative"],
    ):
        counts = [(sum(drop > threshold for drop in drops), len(drops)) for drops in (stress, rest)]
        print_row(
            threshold,
            *(
                f"{positive_count} of {total_count} ({positive_count / total_count:.0%})"
                for positive_count, total_count in counts
            ),
        )


def measure_readers(inputs):
    directory = inputs.scratch_directory
    print_header("file", "figure")
    for path in sorted((inputs.data_directory / "thermal" / "flir").glob("*.jpg")):
        (frame,) = mien.read_thermal(path)
        error = np.abs(frame.values - np.loadtxt(path.with_suffix(".csv"))).max()
        print_row(path.name, f"{error:.4f} degrees C at most from FLIR Tools")
    correlations = compute_face_correlations(inputs.data_directory, directory, every=1)
    print_row(
        "Lepton MP4",
        f"Spearman on the face: minimum {min(correlations):.3f}, mean {np.mean(correlations):.3f}",
    )


TABLES = [measure_simulated, measure_turns, measure_breathing, measure_marker, measure_readers]
