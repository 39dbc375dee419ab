"""Errors, settings, schemas and geometry that every other package uses."""
