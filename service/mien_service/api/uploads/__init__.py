"""Multipart parsing and job submission."""
