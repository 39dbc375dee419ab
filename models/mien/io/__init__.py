"""Readers and writers for video, thermal recordings, archives and manifests."""
