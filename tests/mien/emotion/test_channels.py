import subprocess
import sys

import av
import numpy as np
import pytest

import mien
from harness.clips import draw_face, make_blank_image, write_clip
from mien.core.mesh import ACTION_UNITS, BLENDSHAPES
from mien.emotion import channels
from mien.emotion.annotation import draw_face as draw_annotation
from mien.emotion.schema import EmotionOptions, EmotionRow, FaceScores

LABELS = ["calm", "time"]
RELEASED_FACE = {
    "track": 3, "box": [1, 2, 30, 40], "label": "calm", "scores": {"time": 0.1, "calm": 0.9},
}  # fmt: skip
MESH_CHANNELS = ("landmarks", "blendshapes", "action_units", "gaze")
PORTRAIT = draw_face(make_blank_image(), 160, 120, side=110)


def analyze_image(bgr_image, **options):
    (face,) = mien.EmotionSession(**options).process(bgr_image[..., ::-1], 0).faces
    return face


def get_csv_record(face, labels, selected=()):
    columns = channels.get_csv_columns(labels, selected)
    assert len(columns) == len(set(columns))
    return dict(zip(columns, channels.get_csv_values(face, labels, selected), strict=True))


@pytest.mark.parametrize(
    "value", ["gaze,landmarks", ["gaze", "landmarks"], (" gaze, ", "landmarks,gaze", "head_pose")]
)
def test_option_is_comma_separated_or_repeated(value):
    assert EmotionOptions.parse({"channels": value}).channels == ["landmarks", "gaze"]


@pytest.mark.parametrize("value", ["gaze,aura", [["aura"]], {"aura": 1}])
def test_unknown_channel_is_rejected(value):
    with pytest.raises(mien.MienError, match=r"channels: .*aura.* is not a channel"):
        mien.EmotionSession(channels=value)


def test_released_row_validates_and_keeps_its_leading_csv_columns():
    row = EmotionRow.model_validate({"frame": 0, "time": 0, "faces": [RELEASED_FACE]})
    assert (row.faces[0].head_pose, row.faces[0].quality) == (None, None)
    record = list(get_csv_record(RELEASED_FACE, LABELS, MESH_CHANNELS).items())
    assert record[:8] == [
        ("track", 3), ("x", 1), ("y", 2), ("width", 30), ("height", 40), ("label", "calm"),
        ("calm", 0.9), ("score_time", 0.1),
    ]  # fmt: skip
    assert {value for _, value in record[8:]} == {None}


@pytest.mark.parametrize("name", MESH_CHANNELS)
def test_a_channel_adds_only_its_own_field(name):
    default, extended = (analyze_image(PORTRAIT, channels=c).model_dump() for c in ([], name))
    assert {"head_pose", "quality", "quality_flags"} <= default.keys()
    assert extended.pop(name)
    assert extended == default


def test_csv_columns_hold_the_values_that_they_name():
    face = analyze_image(PORTRAIT // 6, channels=MESH_CHANNELS).model_dump(mode="json")
    record = get_csv_record(face, mien.EMOTIONS, MESH_CHANNELS)
    assert {name: record[name] for name in ACTION_UNITS} == face["action_units"]
    assert {name: record[name] for name in BLENDSHAPES} == face["blendshapes"]
    assert {name: record[f"head_{name}"] for name in ("yaw", "pitch", "roll")} == face["head_pose"]
    assert {name: record[f"gaze_{name}"] for name in ("yaw", "pitch")} == face["gaze"]
    assert [[record[f"landmark_{i}_{axis}"] for axis in "xyz"] for i in range(478)] == face[
        "landmarks"
    ]
    assert (record["quality"], record["quality_flags"]) == (face["quality"], "dark")


def test_schema_names_each_fields_channel_and_unit():
    schema = FaceScores.model_json_schema()["properties"]["gaze"]
    assert (schema["x-channel"], schema["x-unit"]) == ("gaze", "degrees")


def test_schemas_import_without_numpy():
    script = "import sys, mien.emotion.schema; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("roll", [-25, 25])
def test_roll_is_clockwise_in_the_image(roll):
    rolled = analyze_image(draw_face(make_blank_image(), 160, 120, side=110, roll=roll))
    change = rolled.head_pose.roll - analyze_image(PORTRAIT).head_pose.roll
    assert change == pytest.approx(roll, abs=3)


def test_smile_raises_au12():
    smiling = draw_face(make_blank_image(), 160, 120, side=110, smile=1)
    rest, smile = (analyze_image(x, channels="action_units") for x in (PORTRAIT, smiling))
    assert smile.action_units["AU12"] > rest.action_units["AU12"] + 0.3


def test_landmarks_are_in_displayed_pixels(tmp_path):
    clip = write_clip(tmp_path / "turned.mp4", [np.rot90(PORTRAIT, -1)] * 2, rotation=90)
    (face,) = mien.analyze_emotion(clip, channels="landmarks").frames[0].faces
    expected = analyze_image(PORTRAIT, channels="landmarks").landmarks
    assert np.abs(np.subtract(face.landmarks, expected)).mean() < 1


def test_pose_of_a_still_image_with_noise_is_stable_and_has_no_blink():
    rng, session, poses = np.random.default_rng(0), mien.EmotionSession(), []
    for index in range(45):
        noisy = (PORTRAIT[..., ::-1] + rng.normal(0, 3, PORTRAIT.shape)).clip(0, 255)
        (face,) = session.process(noisy.astype(np.uint8), index / 30).faces
        poses.append(list(face.head_pose.model_dump().values()))
    assert np.std(poses, axis=0).max() < 0.5
    assert session.finish().faces[0].blinks == []


@pytest.mark.parametrize("name", MESH_CHANNELS)
def test_each_channel_is_drawn_on_the_video(name):
    face, images = analyze_image(PORTRAIT), [PORTRAIT.copy(), PORTRAIT.copy()]
    value = {"action_units": {"AU12": 1}, "blendshapes": {"jawOpen": 1}}.get(name)
    value = value or getattr(analyze_image(PORTRAIT, channels=name), name)
    draw_annotation(images[0], face, 1)
    draw_annotation(images[1], face.model_copy(update={name: value}), 1)
    assert (images[0] != images[1]).any()


def test_lowered_head_has_negative_pitch_and_is_flagged(shared):
    analysis = mien.analyze_emotion(shared / "cases/faces/looks-down.mp4", channels="gaze")
    faces = {row.time: row.faces[0] for row in analysis.frames}
    upright = [face for time, face in faces.items() if time < 5]
    lowered = [face for time, face in faces.items() if 7 < time < 12.5]
    assert all(abs(face.head_pose.pitch) < 10 and not face.quality_flags for face in upright)
    assert all(face.head_pose.pitch < -28 and face.gaze.pitch < -20 for face in lowered)
    assert all("pose" in face.quality_flags for face in lowered)
    assert analysis.faces[0].blinks[0] == pytest.approx(1, abs=0.1)


def test_yaw_points_to_the_side_of_the_nose_and_flips_with_the_image(shared):
    with av.open(shared / "people/two-head-poses.mp4") as container:
        frames = zip(range(600), container.decode(video=0), strict=False)
        images = [frame.to_ndarray(format="rgb24") for index, frame in frames if index % 30 == 0]
    turned_count = 0
    for image in images:
        faces, mirrored_faces = (
            sorted(session.process(pixels, 0).faces, key=lambda face: face.box[0])
            for pixels in (image, image[:, ::-1])
            for session in [mien.EmotionSession(channels="landmarks")]
        )
        for face, mirrored in zip(faces, mirrored_faces[::-1], strict=False):
            if len(faces) == len(mirrored_faces) and abs(yaw := face.head_pose.yaw) > 15:
                nose, *ears = (face.landmarks[index][0] for index in (4, 234, 454))
                assert np.sign(nose - np.mean(ears)) == np.sign(yaw)
                assert mirrored.head_pose.yaw == pytest.approx(-yaw, abs=8)
                turned_count += 1
    assert turned_count >= 2


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_the_pose_arrow_of_a_rotated_video_is_rotated_back(rotation):
    def locate_arrow(degrees):
        head_pose = {"yaw": 40, "pitch": 10, "roll": 0}
        face = FaceScores(**RELEASED_FACE | {"box": [150, 150, 100, 100], "head_pose": head_pose})
        image, without_arrow = np.zeros((2, 400, 400, 3), np.uint8)
        draw_annotation(image, face, 1, degrees)
        draw_annotation(without_arrow, face.model_copy(update={"head_pose": None}), 1)
        is_arrow = (image != without_arrow).any(axis=2)
        return np.argwhere(np.rot90(is_arrow, -degrees // 90)).mean(axis=0)

    assert locate_arrow(rotation) == pytest.approx(locate_arrow(0), abs=2)
