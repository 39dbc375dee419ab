"""The job store, the media store, and the Celery workers that run jobs."""
