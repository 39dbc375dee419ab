"""A long video in segments that run independently, on local cores or on any workers."""
