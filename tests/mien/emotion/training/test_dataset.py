import pytest

from mien import MienError
from mien.emotion.training.dataset import read_dataset

CLIPS = [("a.mp4", "joy", "ann"), ("sub/b é.mp4", "relief", "bob"), ("z.mp4", "joy", "bob")]
CLEAN_MANIFEST = "video,label,subject\na.mp4,joy,ann\nsub/b é.mp4,relief,bob\nz.mp4,joy,bob\n"


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def list_clips(directory, trusted=True):
    dataset = read_dataset(directory, trusted)
    clips = [
        (clip.path.relative_to(directory).as_posix(), clip.label, clip.subject)
        for clip in dataset.clips
    ]
    return clips, {clip.video: clip.reason for clip in dataset.skipped}


def write_manifest(directory, text, name="manifest.csv"):
    (create_files(directory, *(clip[0] for clip in CLIPS)) / name).write_bytes(text.encode())
    return directory


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_MANIFEST,
        "\ufeff" + CLEAN_MANIFEST.replace("\n", "\r\n"),
        CLEAN_MANIFEST.replace("\n", "\r"),
        "sep=;\n" + CLEAN_MANIFEST.replace(",", ";"),
        CLEAN_MANIFEST.replace(",", "\t"),
        CLEAN_MANIFEST.replace(",", " , "),
        "My study, 2026\n,,\n" + CLEAN_MANIFEST.replace("\n", "\n,,\n\n"),
        CLEAN_MANIFEST.replace("\n", ",,\n").replace("joy", '"joy"'),
        CLEAN_MANIFEST.replace("video,label,subject", "File Name,EMOTION,Actor"),
        CLEAN_MANIFEST.replace("sub/", "SUB\\").replace("z.mp4,joy,bob", "./z.MP4,Joy,BOB"),
        CLEAN_MANIFEST.replace("é", "e\u0301") + "video,label,subject\n",
    ],
)
def test_manifest_variants_give_the_same_clips(tmp_path, text):
    assert list_clips(write_manifest(tmp_path, text, "clips.csv")) == (CLIPS, {})


def test_invalid_rows_are_skipped_with_a_reason(tmp_path):
    rows = "gone.mp4,joy,ann\nc.mp4,,ann\nd.mp4,joy,\ne.mp4,joy,ann\ne.mp4,fear,ann\na.mp4,joy,ann"
    clips, skipped = list_clips(
        create_files(write_manifest(tmp_path, CLEAN_MANIFEST + rows), "c.mp4", "d.mp4", "e.mp4")
    )
    assert clips == CLIPS
    causes = {"gone": "Line 5", "c": "no label", "d": "no subject", "e": "different", "a": "twice"}
    assert len(skipped) == len(causes)
    assert all(cause in skipped[f"{name}.mp4"] for name, cause in causes.items())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"video,subject\na.mp4,ann", "columns video, label"),
        (b"video,label,label\na.mp4,x,y", "two 'label' columns"),
        (b"video,label\na.mp4,joy,relief", "Line 2 has more cells"),
        (CLEAN_MANIFEST.encode("utf-16"), "CSV UTF-8"),
        (b"video,label\n", "No labelled clips"),
    ],
)
def test_invalid_manifest_error_names_the_cause(tmp_path, content, cause):
    (tmp_path / "manifest.csv").write_bytes(content)
    with pytest.raises(MienError, match=cause):
        list_clips(tmp_path)


def test_untrusted_manifest_cannot_name_files_outside_its_directory(tmp_path):
    create_files(tmp_path, "private.mp4")
    rows = f"../private.mp4,joy,ann\n{tmp_path / 'private.mp4'},joy,ann"
    clips, skipped = list_clips(
        write_manifest(tmp_path / "upload", CLEAN_MANIFEST + rows), trusted=False
    )
    assert clips == CLIPS
    assert ["outside the zip" in reason for reason in skipped.values()] == [True, True]


def test_directory_names_become_labels(tmp_path):
    names = ["joy/1.mp4", "joy/day 2/1.mp4", "relief/1.AVI", "relief/.DS_Store", "stray.mp4"]
    clips, skipped = list_clips(create_files(tmp_path / "study", *names).parent)
    assert clips == [(f"study/{name}", name.partition("/")[0], None) for name in names[:3]]
    assert list(skipped) == ["stray.mp4"]


def test_ravdess_layout_uses_each_take_once(tmp_path):
    first, second = "Speech_Actor_01/Actor_01/", "Speech_Actor_12/Actor_12/"
    names = [first + "01-01-02-01-01-01-01.mp4", second + "02-01-06-02-02-01-12.mp4"]
    create_files(
        tmp_path, *names, first + "02-01-02-01-01-01-01.mp4", first + "03-01-03-01-01-01-01.wav"
    )
    assert list_clips(tmp_path) == ([(names[0], "calm", "01"), (names[1], "fear", "12")], {})


def test_crema_d_file_names_give_labels_and_subjects(tmp_path):
    names = ["VideoFlash/1001_DFA_ANG_XX.flv", "VideoFlash/1091_IEO_HAP_HI.flv"]
    create_files(tmp_path, *names, "AudioWAV/1001_DFA_ANG_XX.wav", "README.md", "docs/page.html")
    (tmp_path / "SentenceFilenames.csv").write_text("Stimulus_Number,Filename\n1,1001_IEO_NEU_XX")
    assert list_clips(tmp_path) == (
        [(names[0], "anger", "1001"), (names[1], "happiness", "1091")],
        {},
    )


def test_label_directories_override_corpus_file_names(tmp_path):
    create_files(tmp_path, "bad/1001_DFA_ANG_XX.flv", "good/1002_DFA_HAP_XX.flv")
    assert [clip[1:] for clip in list_clips(tmp_path)[0]] == [("bad", "1001"), ("good", "1002")]


def test_a_misspelled_label_is_reported_and_does_not_become_a_class(tmp_path):
    labels = ["happy", "happy", "happy", "hapy", "sad"]
    for index in range(len(labels)):
        (tmp_path / f"{index}.mp4").touch()
    lines = "".join(f"{index}.mp4,{label}\n" for index, label in enumerate(labels))
    (tmp_path / "manifest.csv").write_text(f"video,label\n{lines}Total,5\n")
    dataset = read_dataset(tmp_path, trusted=True)
    assert {clip.label for clip in dataset.clips} == {"happy", "sad"}
    assert [clip.reason for clip in dataset.skipped] == [
        "Line 5: No other clip has the label 'hapy'; the nearest is 'happy'."
    ]
