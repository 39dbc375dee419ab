"""ONNX sessions, their input specifications and the shipped weights."""
