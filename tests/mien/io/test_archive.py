import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien import MienError
from mien.core.context import Context
from mien.core.settings import LibrarySettings
from mien.io.archive import extract_to_temporary_directory, extract_zip


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_zip_extraction_omits_system_files_and_cleans_up(tmp_path):
    upload = write_zip(tmp_path / "data", {"a\\b.mp4": "x", "__MACOSX/a/._b.mp4": "", "c/": ""})
    with extract_to_temporary_directory(upload, Context(is_trusted=False)) as directory:
        assert [path.relative_to(directory).as_posix() for path in directory.rglob("*")] == [
            "a",
            "a/b.mp4",
        ]
    assert not directory.exists()


@pytest.mark.parametrize(
    ("members", "code"),
    [
        ({"../out.mp4": ""}, "invalid_zip"),
        ({"a\\..\\..\\out.mp4": ""}, "invalid_zip"),
        ({"C:/out.mp4": ""}, "invalid_zip"),
        ({"x" * 300: ""}, "invalid_zip"),
        ({"a": "", "a/b": ""}, "invalid_zip"),
        ({"zeros": bytes(2000)}, "zip_too_large"),
    ],
)
def test_unsafe_zip_is_rejected(tmp_path, members, code):
    context = Context(LibrarySettings(max_unzipped_bytes=1000))
    with pytest.raises(MienError) as error:
        extract_zip(write_zip(tmp_path / "a.zip", members), tmp_path / "in", context)
    assert error.value.code == code
    assert not (tmp_path / "out.mp4").exists()


@given(st.integers(0, 200), st.integers(0, 255))
def test_corrupt_zip_gives_its_content_or_an_error(tmp_path_factory, offset, value):
    directory = tmp_path_factory.mktemp("damaged")
    content = bytearray(write_zip(directory / "a.zip", {"clip.mp4": "frames" * 50}).read_bytes())
    content[offset % len(content)] = value
    (directory / "a.zip").write_bytes(content)
    try:
        extract_zip(directory / "a.zip", directory / "in", Context())
    except MienError as error:
        assert error.code in ("invalid_zip", "zip_too_large")
    else:
        assert all(path.read_text() == "frames" * 50 for path in (directory / "in").iterdir())
