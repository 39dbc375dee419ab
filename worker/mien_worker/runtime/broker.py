"""The Celery app. Its only message is a broadcast that tells every worker to poll the queue.

The job store assigns the jobs, so a lost or duplicated message is harmless.
"""

from contextlib import suppress

from celery import Celery
from kombu.common import Broadcast
from kombu.exceptions import OperationalError
from redis import RedisError

from mien_worker.jobs.script import REDIS_TIMEOUT_SECONDS
from mien_worker.jobs.store import BROKER_KEY_PREFIX
from mien_worker.settings import Settings

WAKE_TASK_NAME = "mien.work"
_MAX_CHILD_MEMORY_KB = 2**20


def create_celery_app(settings: Settings) -> Celery:
    url = settings.require_redis_url()
    app = Celery("mien", set_as_current=False)
    app.conf.update(
        broker_url=url.replace("unix://", "redis+socket://", 1).replace("?db=", "?virtual_host="),
        broker_transport_options={
            "global_keyprefix": BROKER_KEY_PREFIX,
            "ack_emulation": False,
            "socket_timeout": REDIS_TIMEOUT_SECONDS,
            "socket_connect_timeout": REDIS_TIMEOUT_SECONDS,
            "max_retries": 0,
        },
        broker_use_ssl={"ssl_cert_reqs": "required"} if url.startswith("rediss:") else None,
        broker_connection_retry_on_startup=True,
        task_queues=[Broadcast(WAKE_TASK_NAME, expires=3600)],  # type: ignore[no-untyped-call]
        task_default_queue=WAKE_TASK_NAME,
        task_create_missing_queues=False,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_proc_alive_timeout=300,
        worker_max_memory_per_child=_MAX_CHILD_MEMORY_KB,
    )
    return app


def wake_workers(app: Celery) -> None:
    """Broadcast a wake-up. A worker that misses it finds the job at its next heartbeat."""
    with suppress(OperationalError, RedisError, OSError):
        # Kombu treats an exchange that this connection has not declared as a direct one.
        app.send_task(
            WAKE_TASK_NAME, ignore_result=True, declare=[app.amqp.queues[WAKE_TASK_NAME].exchange]
        )
