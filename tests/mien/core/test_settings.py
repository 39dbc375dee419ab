from pathlib import Path

import pytest

from mien.core.settings import LibrarySettings


class ExtendedSettings(LibrarySettings):
    heartbeat_file: Path | None = None


@pytest.mark.parametrize(
    "field", ["cache_dir", "data_dir", "media_url", "detector", "heartbeat_file"]
)
def test_tilde_expands_to_the_home_directory(field, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(f"MIEN_{field.upper()}", "~/x")
    assert Path(getattr(ExtendedSettings(), field)) == tmp_path / "x"


def test_media_url_with_a_scheme_is_unchanged(monkeypatch):
    monkeypatch.setenv("MIEN_MEDIA_URL", "s3://bucket/~prefix")
    assert LibrarySettings().media_root == "s3://bucket/~prefix"
