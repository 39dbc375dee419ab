"""The addresses that the service may connect to on a client's behalf: webhooks and input URLs."""

import socket
import ssl
from collections.abc import Sequence
from functools import cache
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any

import httpx

from mien_worker.settings import WebhookDestination

type Address = IPv4Address | IPv6Address
type Allowlist = Sequence[WebhookDestination]
"""The value of MIEN_WEBHOOK_NETWORKS: IP networks, "public" or "none"."""

CONNECT_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout)
"""After these errors, the request has not been sent."""
_NAT64_NETWORK = IPv6Network("64:ff9b::/96")


def is_address_allowed(address: Address, allowlist: Allowlist) -> bool:
    """Return whether `allowlist` permits connections to `address`."""
    if isinstance(address, IPv6Address):
        # IPv4-mapped, 6to4 and NAT64 addresses are routed to the IPv4 address that they embed.
        nat64_address = IPv4Address(address.packed[-4:]) if address in _NAT64_NETWORK else None
        address = address.ipv4_mapped or address.sixtofour or nat64_address or address
    is_public = address.is_global and not (
        address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
    )
    return any(
        address in network if not isinstance(network, str) else network == "public" and is_public
        for network in allowlist
    )


def is_host_forbidden(host: str, allowlist: Allowlist) -> bool:
    """Return whether `host` can be refused without a DNS lookup."""
    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return list(allowlist) == ["none"]
    return not is_address_allowed(address, allowlist)


def describe_forbidden_host(host: str) -> str:
    """Return the reason for a refusal, as a clause of an error message."""
    return f"the address of {host} is private or otherwise not in MIEN_WEBHOOK_NETWORKS"


def parse_http_url(text: str) -> httpx.URL | None:
    """Return None unless `text` is an HTTP or HTTPS URL with a host and a valid port."""
    try:
        url = httpx.URL(text)
        is_valid = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    except httpx.InvalidURL, ValueError:
        return None
    return url if is_valid else None


def build_pinned_requests(
    url: httpx.URL, headers: dict[str, str], allowlist: Allowlist
) -> list[dict[str, Any]]:
    """Return httpx's request arguments for each address of `url` in `allowlist`, IPv4 first.

    Try the next one after any of `CONNECT_ERRORS`. Connecting to a validated address instead of the
    host name prevents DNS rebinding; the certificate is still verified against the host name.

    It blocks during the DNS lookup, and raises `OSError` or `ValueError` if that fails.
    """
    host = url.raw_host.decode()
    records = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = dict.fromkeys(ip_address(socket_address[0]) for *_, socket_address in records)
    return [
        {
            "url": url.copy_with(host=str(address)),
            "headers": {"Host": url.netloc.decode(), **headers},
            "extensions": {"sni_hostname": host},
        }
        for address in sorted(addresses, key=lambda address: address.version)
        if is_address_allowed(address, allowlist)
    ]


def get_client_options(timeout: httpx.Timeout) -> dict[str, Any]:
    """Return the arguments of an httpx client. It ignores proxies, which would evade the policy."""
    return {"verify": get_ssl_context(), "trust_env": False, "timeout": timeout}


@cache
def get_ssl_context() -> ssl.SSLContext:
    """Return the shared context. SSL_CERT_FILE replaces its certificate authorities."""
    return httpx.create_ssl_context()
