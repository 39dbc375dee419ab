"""The `MIEN_*` variables of the API and the workers."""

import re
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import NoDecode

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings

WebhookDestination = Literal["public", "none"] | IPv4Network | IPv6Network

_S3_PREFIX_PATTERN = re.compile(r"(?:(?P<owner>[^:/]+):)?(?P<prefix>s3://[^/@]+(?:/.*)?)")


class Settings(LibrarySettings):
    redis_url: str | None = Field(None, repr=False)
    """`redis://`, `rediss://` or `unix://`. Without it `mien serve` runs a private Redis."""
    workers: int | None = Field(None, gt=0)
    """The number of concurrent jobs per worker. The default is the core count."""
    api_keys: SecretStr | None = None
    """Comma-separated keys: `OWNER:KEY`, or `KEY` alone for the operator."""
    cors_origins: Annotated[list[str], NoDecode] = Field([])
    """Comma-separated origins whose web pages may call the API."""
    webhook_networks: Annotated[list[WebhookDestination], NoDecode] = Field(["public"])
    """Allowed addresses of webhooks and HTTPS inputs: `public` and networks such as `10.0.0.0/8`,
    or `none`."""
    s3_prefixes: Annotated[list[str], NoDecode] = Field([])
    """Allowed `s3://` inputs: `OWNER:s3://BUCKET/PREFIX`, without `OWNER:` for the operator."""
    webhook_delays: Annotated[list[float], NoDecode] = Field([5, 30, 300, 1800, 7200])
    """The delay in seconds before each webhook retry."""
    retention_seconds: float = Field(7 * 24 * 3600, gt=0, le=100 * 365 * 24 * 3600)
    """How long a job's results are kept after it ends."""
    max_upload_bytes: int = Field(64 * 2**30, gt=0)
    """The maximum size of a request body, and of a job's downloads."""
    max_queued: int = Field(10_000, gt=0)
    """The maximum number of queued jobs of one owner."""
    max_connections: int = Field(4096, gt=0)
    """The maximum number of open connections of one API process."""
    live_max_sessions: int = Field(32, ge=0)
    """The maximum number of live sessions of one API process."""
    live_max_owner_sessions: int = Field(8, ge=0)
    """The maximum number of those that one owner may have."""
    live_max_image_bytes: int = Field(8 * 2**20, gt=0)
    """The maximum size of one live image."""
    live_max_pixels: int = Field(4096 * 2160, gt=0)
    """The maximum number of pixels in one live image, if `max_pixels` allows that many."""
    live_idle_seconds: float = Field(60, gt=0)
    """The time without an image after which a live session ends."""
    min_free_bytes: int = Field(64 * 2**20, ge=0)
    """Disk space that uploads leave free, so that accepted jobs can still finish."""
    lease_seconds: float = Field(10, gt=0)
    """The time without a heartbeat after which a worker's jobs are requeued."""
    stall_seconds: float = Field(3600, gt=0)
    """The time without a progress update after which a job's process is killed."""
    heartbeat_file: Path | None = None
    """A file that a worker touches while it is ready and reaches Redis, for health checks."""

    @field_validator("cors_origins", "webhook_networks", "webhook_delays", mode="before")
    @classmethod
    def _split_list(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("s3_prefixes", mode="before")
    @classmethod
    def _parse_s3_prefixes(cls, value: Any) -> Any:
        entries = value.split(",") if isinstance(value, str) else value
        entries = [entry.strip() for entry in entries if entry.strip()]
        for index, entry in enumerate(entries, 1):
            if not _S3_PREFIX_PATTERN.fullmatch(entry):
                raise ValueError(f"entry {index} must be OWNER:s3://BUCKET/PREFIX or s3://...")
        return entries

    @field_validator("redis_url")
    @classmethod
    def _validate_redis_scheme(cls, url: str | None) -> str | None:
        if url and not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("must start with redis://, rediss:// or unix://")
        return url

    def list_s3_prefixes(self) -> list[tuple[str, str]]:
        """Return the owner and the URL of each entry of `s3_prefixes`. An absent owner is empty."""
        matches = filter(None, map(_S3_PREFIX_PATTERN.fullmatch, self.s3_prefixes))
        return [((match["owner"] or "").lower(), match["prefix"]) for match in matches]

    def require_redis_url(self) -> str:
        """Return `redis_url`, or raise `invalid_setting` if it is not set."""
        if not self.redis_url:
            raise MienError(
                "invalid_setting",
                "Set MIEN_REDIS_URL, such as redis://localhost:6379/0, or use `mien serve`, "
                "which runs its own Redis.",
            )
        return self.redis_url
