from pathlib import PurePath

from pympi import Eaf

from mien.exports.elan import format_eaf
from mien.exports.subtitles import Cue


def test_an_independent_reader_finds_overlapping_annotations_on_separate_tiers(tmp_path):
    cues = [Cue(0, 2, "<a> & é\0"), Cue(1, 3, "b"), Cue(2, 2, "c")]
    (path := tmp_path / "a.eaf").write_bytes(format_eaf({"events": cues}, PurePath("../my a.mp4")))
    document = Eaf(str(path))
    tiers = {name: document.get_annotation_data_for_tier(name) for name in document.tiers}
    assert tiers == {
        "events": [(0, 2000, "<a> & é\ufffd"), (2000, 2001, "c")],
        "events (2)": [(1000, 3000, "b")],
    }
    assert document.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../my%20a.mp4"
