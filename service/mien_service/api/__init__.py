"""The HTTP API. It stores uploads and reads the job store; analysis runs only in workers."""
