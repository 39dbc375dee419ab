"""The supervisor, the listening socket, API keys and webhook delivery."""
