"""The model file format, and stored models by name and version."""
