import numpy as np
import pytest

from mien.core.context import Context
from mien.datasets.simulation import Simulation, draw_scene
from mien.faces.thermal.tracker import select_subject
from mien.io.thermal.frame import LinearConverter, ThermalFrame
from mien.stress.extraction.thermal import extract_thermal_records
from mien.stress.feature_arrays import RGB_DTYPE, PairMetadata, create_thermal_dtype
from mien.stress.feature_file import FeatureFile, write_header, write_stream
from mien.stress.pipeline import rescore_stress, run_stress
from mien.stress.schema import FEATURES_FILE, RescoreOptions, StressAnalysis, StressOptions


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """30 s with a 1 degree cooling from 18 s, as an MP4 at 6 fps and an NPY at 4 fps."""
    directory = tmp_path_factory.mktemp("pair")
    simulation = Simulation(seconds=30, onset=18, rgb_fps=6, thermal_fps=4)
    rgb = simulation.write_rgb(directory / "rgb.mp4")
    return rgb, simulation.write_npy(directory / "thermal.npy", draw_scene())


@pytest.fixture(scope="session")
def short_rgb(tmp_path_factory):
    return Simulation(seconds=2, rgb_fps=4).write_rgb(tmp_path_factory.mktemp("short") / "rgb.mp4")


@pytest.fixture(scope="session")
def extracted(pair, tmp_path_factory):
    """The pair's feature file, result and rows."""
    rows, directory = [], tmp_path_factory.mktemp("extracted")
    options = StressOptions(thermal_fps=4, thermal_scale="centikelvin")
    result = run_stress(*pair, options, Context(emit_row=rows.append, output_directory=directory))
    return directory / FEATURES_FILE, result, rows


@pytest.fixture
def make_scorer(extracted, tmp_path):
    """Pair thermal images with repeated RGB features, which avoids decoding a video."""

    def make(images, fps=4, unit="celsius", modify_rgb=None):
        path = tmp_path / "features"
        converter = LinearConverter(saturation_level=254 if unit == "relative" else None)
        frames = [ThermalFrame(i, i / fps, image, converter) for i, image in enumerate(images)]
        seconds = len(frames) / fps
        source, names = FeatureFile(extracted[0]), RGB_DTYPE.names
        rgb = np.resize(source.read_arrays("rgb", names), round(6 * seconds))
        rgb["time"] = np.arange(len(rgb)) / 6
        if modify_rgb:
            modify_rgb(rgb)
        path.unlink(missing_ok=True)
        write_stream(path, "rgb", rgb.dtype, (dict(zip(names, row, strict=True)) for row in rgb))
        thermal_records = extract_thermal_records(frames, select_subject(frames), unit)
        write_stream(path, "thermal", create_thermal_dtype(), thermal_records)
        metadata = source.read_metadata(PairMetadata)
        write_header(path, metadata.model_copy(update={"duration": seconds, "thermal_unit": unit}))

        def score_features(**options):
            rows = []
            result = rescore_stress(
                path, RescoreOptions.parse(options), Context(emit_row=rows.append)
            )
            return StressAnalysis(**dict(result), frames=rows)

        return score_features

    return make
