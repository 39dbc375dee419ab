"""Live sessions: the WebSocket's side. The analysis is in `mien_worker.live`."""
