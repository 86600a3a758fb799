"""Certificates, made the way that most people make them."""

import ssl
import subprocess

from tests.support.programs import program


def home_made_server(folder):
    """A server's TLS context for 127.0.0.1, and the file of the plain CA that signed it."""
    key = "-newkey ed25519 -nodes"
    for command in (
        f"req -x509 {key} -subj /CN=ca -keyout ca.key -out ca.pem",
        f"req {key} -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out csr",
        "x509 -req -in csr -CA ca.pem -CAkey ca.key -copy_extensions copy -out server.pem",
    ):
        arguments = [program("openssl"), *command.split()]
        subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "key.pem")
    return context, folder / "ca.pem"
