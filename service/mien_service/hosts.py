"""Host name checks that the client and the server share."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address or `localhost`, without a DNS lookup."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
