"""The `MIEN_*` variables that the library reads. The service extends this class."""

from os.path import expanduser
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path, user_data_path
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

DEFAULT_MODEL = "default"
"""The reserved model name that selects the shipped face network."""


class LibrarySettings(BaseSettings):
    """Each field is read from the environment variable `MIEN_<FIELD>`. Paths may start with `~`."""

    model_config = SettingsConfigDict(
        env_prefix="MIEN_", env_ignore_empty=True, use_attribute_docstrings=True
    )

    data_dir: Path = user_data_path("mien")
    """The directory for jobs and trained models."""
    media_url: str | None = None
    """The media store: a directory or `s3://bucket/prefix`. By default `media` in `data_dir`."""
    cache_dir: Path = user_cache_path("mien")
    """The directory for YuNet (`mien fetch`) and for cached training features."""
    detector: str = "auto"
    """`auto` (the shipped detector), `yunet`, `viola-jones`, or the path of a YuNet file."""
    max_pixels: int = Field(8192 * 6144, gt=0)
    """The maximum number of pixels in one frame."""
    max_duration: float = Field(12 * 3600, gt=0)
    """The maximum duration of a recording, in seconds."""
    max_unzipped_bytes: int = Field(100 * 2**30, gt=0)
    """The maximum uncompressed size of one zip archive."""

    # Compose files, systemd units and quoted shell words pass `~` on unexpanded.
    @field_validator("*")
    @classmethod
    def _expand_home_in_paths(cls, value: Any) -> Any:
        """Applies to every `Path` field, those of subclasses included."""
        return Path(expanduser(value)) if isinstance(value, Path) else value  # noqa: PTH111

    @field_validator("media_url", "detector")
    @classmethod
    def _expand_home_in_strings(cls, value: str | None) -> str | None:
        return value and expanduser(value)  # noqa: PTH111 - Path would corrupt a URL

    @property
    def media_root(self) -> str:
        """The URL or directory of the media store."""
        return self.media_url or str(self.data_dir.resolve() / "media")
