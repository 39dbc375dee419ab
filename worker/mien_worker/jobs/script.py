"""The Redis connection, and the Lua script that holds every state transition of a job."""

import json
import zlib
from importlib.resources import files
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mien_worker.settings import Settings

REDIS_TIMEOUT_SECONDS = 3.0
_COMPRESSION_LEVEL = 3
_LUA_MODULES = ("common", "index", "queue", "lifecycle", "requests", "attempts")
"""In dependency order: each may use the local functions of those before it."""


class ScriptClient:
    """The base of the job store's parts. Every method may raise `redis.RedisError`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # One retry replaces a connection broken by a Redis restart. Timeouts are not retried.
        self._redis: Any = redis.Redis.from_url(
            settings.require_redis_url(),
            socket_timeout=REDIS_TIMEOUT_SECONDS,
            socket_connect_timeout=REDIS_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
        )
        sources = [
            (files(__package__) / "lua" / f"{name}.lua").read_text() for name in _LUA_MODULES
        ]
        self._script = self._redis.register_script(
            "\n".join([*sources, "return actions[ARGV[1]]()"])
        )

    def ping(self) -> None:
        """Raise `redis.RedisError` if Redis is unreachable."""
        self._redis.ping()

    def _run_action(self, action: str, *payloads: bytes | str, **arguments: object) -> Any:
        arguments |= {
            "lease_seconds": self.settings.lease_seconds,
            "max_queued": self.settings.max_queued,
        }
        # JSON null is truthy in Lua, so None is omitted.
        arguments = {name: value for name, value in arguments.items() if value is not None}
        return self._script(args=[action, json.dumps(arguments), *payloads])


def is_persistence_error(error: Exception) -> bool:
    """Return whether Redis rejected a write because it cannot persist it, as on a full disk."""
    return isinstance(error, redis.RedisError) and "MISCONF" in str(error)


def compress(data: bytes) -> bytes:
    return zlib.compress(data, _COMPRESSION_LEVEL)


def decode_all(values: list[bytes]) -> list[str]:
    return [value.decode() for value in values]
