import av
import numpy as np

from mien import analyze_stress
from mien.datasets.simulation import Simulation, draw_scene

SHORT_SIMULATION = Simulation(seconds=2, thermal_fps=4)


def test_the_annotated_video_has_both_streams_and_the_regions(short_rgb, tmp_path):
    iron = SHORT_SIMULATION.write_false_colour(tmp_path / "iron.mp4", draw_scene())
    analysis = analyze_stress(short_rgb, iron, annotate=True, outputs=tmp_path / "out")
    with av.open(tmp_path / "out" / "annotated.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert (len(frames), frames[0].shape) == (8, (516, 1280, 3))
    coloured = np.argwhere(np.ptp(frames[4][:480, 644:], axis=2) > 60) + np.array([0, 4])
    x, y, width, height = np.multiply(analysis.frames[4].thermal_box, 4)
    assert len(coloured) > 1500
    np.testing.assert_allclose(coloured.mean(axis=0), (y + height / 2, x + width / 2), atol=20)
