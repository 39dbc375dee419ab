"""The Celery worker, its child processes and its heartbeat."""
