"""Chooses whose certificates an HTTPS client trusts."""

import os
import ssl


def tls_context() -> ssl.SSLContext:
    """Trusts the system's store, or the authorities that SSL_CERT_FILE or SSL_CERT_DIR names."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context()  # on macOS, truststore would ignore them
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
