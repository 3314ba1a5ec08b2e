"""Chooses whose certificates an HTTPS client trusts."""

import os
import ssl
import sys


def tls_context() -> ssl.SSLContext:
    """Trusts the system's store, or the authorities that SSL_CERT_FILE or SSL_CERT_DIR names."""
    named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")  # on macOS, truststore ignores these
    # On Linux, truststore would read OpenSSL's own bundle too, but again for each connection, in the event loop.
    if named or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile):
        return ssl.create_default_context()
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
