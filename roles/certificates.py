"""Chooses whose certificates an HTTPS client trusts."""

import os
import ssl
import sys
from functools import lru_cache
from pathlib import Path


def tls_context() -> ssl.SSLContext:
    """Trusts the system's store, or the authorities that SSL_CERT_FILE or SSL_CERT_DIR names. Do not change it."""
    named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")  # on macOS, truststore ignores these
    paths = ssl.get_default_verify_paths()
    # On Linux, truststore would read OpenSSL's own bundle too, but again for each connection, in the event loop.
    if named or (sys.platform == "linux" and paths.cafile):
        return _loaded(*((path, Path(path).stat().st_ctime_ns) for path in (paths.cafile, paths.capath) if path))
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@lru_cache(maxsize=1)
def _loaded(*stores: tuple[str, int]) -> ssl.SSLContext:
    """Reading a bundle takes longer than a short run, so it is read again only when one of the `stores` has changed."""
    return ssl.create_default_context()
