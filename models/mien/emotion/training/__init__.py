"""Training and evaluation of emotion models on labelled clips."""
