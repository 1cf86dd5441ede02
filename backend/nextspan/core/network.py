"""Which addresses are on this machine or its container network, and so never go through a proxy."""

from ipaddress import ip_address
from urllib.parse import urlsplit


def is_local(url: str) -> bool:
    """Whether an address is one that no proxy could reach for us."""
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".internal"))
    return address.is_loopback or address.is_unspecified


def proxies_for(url: str) -> dict[str, str]:
    """The `proxies` option of requests. It would send even a call to 127.0.0.1 to `http_proxy`."""
    return {"no_proxy": urlsplit(url).hostname or ""} if is_local(url) else {}
