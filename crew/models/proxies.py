"""Chooses the proxy for a model's or an MCP server's address, from the usual environment variables."""

import re
import urllib.request

from yarl import URL


def proxy_for(address: str) -> str | None:
    """The proxy's address, or None for this machine and for what NO_PROXY lists."""
    url = URL(address)
    if re.fullmatch(r"localhost|127[\d.]+|0\.0\.0\.0|::1", url.host or ""):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
