"""Which proxy the environment names for an address."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies

from httpx import URL


def proxy_for(url: URL) -> str | None:
    """httpx's own reading of NO_PROXY ignores IPv4 ranges, and raises on IPv6 ranges."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    exceptions = proxies.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_covers(entry, url) for entry in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, url: URL) -> bool:
    """An entry is `*`, an address, a range, or a domain with or without a port."""
    entry = entry.removeprefix(f"{url.scheme}://")
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(entry.strip("[]"), strict=False)
    names = url.host, url.netloc.decode()
    return entry == "*" or any(f".{name}".endswith(f".{entry.lstrip('*.')}") for name in names)
