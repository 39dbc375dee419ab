import pytest
import redis

from harness.service import run_redis
from mien_worker.jobs.store import JobStore
from mien_worker.settings import Settings


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with run_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def redis_client(redis_url):
    """A direct connection to an empty Redis database."""
    with redis.Redis.from_url(redis_url) as client:
        client.flushall()
        yield client


@pytest.fixture
def store(redis_url, redis_client, tmp_path):
    return JobStore(Settings(redis_url=redis_url, data_dir=tmp_path, lease_seconds=1000))
