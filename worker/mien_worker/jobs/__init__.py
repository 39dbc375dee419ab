"""Job records, leases and rows in Redis."""
