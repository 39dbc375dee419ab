import io
import math

import pandas as pd
import pytest

from mien.core.mesh import ACTION_UNITS
from mien.exports.openface import iter_openface_csv


def test_rows_have_the_names_units_and_signs_of_openface():
    face = {
        "track": 2,
        "quality": 0.9,
        "head_pose": {"yaw": 30, "pitch": 10, "roll": 5},
        "gaze": {"yaw": 20, "pitch": 15},
        "action_units": dict.fromkeys(ACTION_UNITS, 0.0) | {"AU12": 0.8},
        "landmarks": [[index, -index, 0] for index in range(478)],
    }
    rows = [{"frame": 0, "time": 0, "faces": [face]}, {"frame": 1, "time": 0.1, "faces": []}]
    text = "".join(iter_openface_csv(rows, ["gaze", "landmarks", "action_units"]))
    table = pd.read_csv(io.StringIO(text))
    assert table[["frame", "face_id", "success"]].to_numpy().tolist() == [[1, 2, 1], [2, 0, 0]]
    angles = table.loc[0, ["pose_Rx", "pose_Ry", "pose_Rz", "gaze_angle_x", "gaze_angle_y"]]
    assert list(map(math.degrees, angles)) == pytest.approx([-10, -30, 5, 20, -15], abs=0.01)
    values = table.loc[0, ["AU12_r", "AU12_c", "AU01_c", "x_36", "y_45"]]
    assert values.tolist() == [4, 1, 0, 33, -263]
    assert table.loc[1, "gaze_angle_x":].isna().all()
