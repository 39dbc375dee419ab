"""Detection and tracking of faces in thermal frames."""
