"""The media store interface. tests/service/api/test_s3.py covers the S3 protocol itself."""

import io

import pytest

from mien.core.errors import MienError
from mien_worker.settings import Settings
from mien_worker.storage.media import create_media_store

JOB_ID = "a" * 32


@pytest.fixture(params=["local", "remote"])
def media(request, tmp_path):
    protocol = "memory://" if request.param == "remote" else ""
    return create_media_store(Settings(media_url=f"{protocol}{tmp_path}/media"))


def test_file_survives_save_copy_and_fetch(media, tmp_path):
    source, target = media.get_input_path(JOB_ID, "rgb"), media.get_input_path(JOB_ID, "thermal")
    media.save_stream(io.BytesIO(b"frames"), source)
    media.copy_file(source, target)
    assert media.fetch_file(target, tmp_path).read_bytes() == b"frames"
    with media.open_file(source) as stream:
        assert stream.read() == b"frames"


def test_deletion_keeps_only_the_named_attempt(media, tmp_path):
    (file := tmp_path / "features").write_bytes(b"features")
    paths = [media.get_input_path(JOB_ID, "rgb")]
    paths += [media.get_output_path(JOB_ID, token, "features") for token in ("stale", "final")]
    for path in paths:
        media.store_file(file, path)
    media.delete_job_files(JOB_ID, keep_attempt="final")
    assert [media.file_exists(path) for path in paths] == [False, False, True]
    media.delete_job_files(JOB_ID)
    assert not media.file_exists(paths[-1])


def test_missing_file_is_not_a_transient_error(media, tmp_path):
    with pytest.raises(FileNotFoundError) as error:
        media.fetch_file(media.get_input_path(JOB_ID, "video"), tmp_path)
    assert not media.is_transient_error(error.value)


def test_unknown_protocol_names_the_setting():
    with pytest.raises(MienError, match="MIEN_MEDIA_URL"):
        create_media_store(Settings(media_url="unknown://bucket"))
