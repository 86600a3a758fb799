"""What Ringwatch trusts when it connects over TLS."""

import ssl
from pathlib import Path


def client_context(ca_file: Path | None) -> ssl.SSLContext:
    """Checks the certificate and the host name, against `ca_file` or the system's authorities."""
    context = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 also insists on extensions that a CA made by `openssl req -x509` does not have.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
