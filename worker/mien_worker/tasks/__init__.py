"""Execution of one attempt at a job."""
