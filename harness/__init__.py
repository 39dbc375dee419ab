"""Input generators and process control that tests and benchmarks share."""
