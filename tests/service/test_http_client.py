"""Proxies, certificates and slow answers, against servers on loopback."""

import os
import socket
import ssl
import time
from contextlib import closing, contextmanager, suppress
from threading import Thread

import pytest
from httpx import URL

from ringwatch.kafka_client import security_options
from ringwatch.settings.kafka import KafkaSettings
from ringwatch.settings.service import HttpSinkSettings
from ringwatch.sinks.http_client import HttpClient
from ringwatch.sinks.proxies import proxy_for
from ringwatch.sinks.sink import DeliveryFailed
from tests.support.certificates import home_made_server
from tests.support.receivers import Receiver


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def post(url, **settings):
    with closing(HttpClient(HttpSinkSettings(**settings))) as client:
        client.post(url, b"{}", {})


@contextmanager
def serving_once(converse):
    def serve():
        with suppress(OSError), server.accept()[0] as connection:
            converse(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("127.0.0.0/8", "http://127.3.2.1:9093", True),
        ("10.1.2.3/8", "http://10.9.9.9", True),
        ("10.0.0.0/8, fd00::/8", "http://[fd12::1]:9093", True),
        ("10.0.0.0/8, fd00::/8", "http://192.0.2.1", False),
        ("10.0.0.0/8, fd00::/8", "http://hooks.test", False),
        ("[::1]", "http://[::1]", True),
        ("a.test,*", "http://hooks.test", True),
        ("Hooks.test", "https://desk.hooks.test:8443", True),
        (".hooks.test", "https://desk.hooks.test", True),
        ("*.hooks.test", "https://desk.hooks.test", True),
        ("hooks.test", "https://webhooks.test", False),
        ("hooks.test:8443", "https://hooks.test:8443", True),
        ("hooks.test:8443", "https://hooks.test", False),
        ("https://hooks.test", "https://hooks.test", True),
        ("", "https://hooks.test", False),
    ],
)
def test_no_proxy_takes_names_addresses_and_ranges(monkeypatch, no_proxy, url, direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(URL(url)) == (None if direct else "http://proxy.test:3128")


def test_a_request_goes_through_the_proxy_unless_its_range_is_excepted(monkeypatch, receiver):
    with Receiver() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        for ranges in ("fd00::/8", "fd00::/8,127.0.0.0/8"):
            monkeypatch.setenv("NO_PROXY", ranges)
            post(f"{receiver.url}/hook")
    assert [sent.path for sent in proxy.posts + receiver.posts] == [f"{receiver.url}/hook", "/hook"]


def test_a_socks_proxy_carries_the_request(monkeypatch, receiver):
    heard = []

    def socks5(connection):
        answer = b"HTTP/1.1 204 No Content\r\n\r\n"
        for reply in (b"\5\0", b"\5\0\0\1" + bytes(6), answer):
            heard.append(connection.recv(4096))
            connection.sendall(reply)
        while connection.recv(4096):
            pass

    with serving_once(socks5) as address:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")
        post(f"{receiver.url}/hook")
    assert heard[1].endswith(bytes([127, 0, 0, 1]) + URL(receiver.url).port.to_bytes(2))
    assert heard[2].startswith(b"POST /hook ")


def test_a_proxy_that_cannot_be_used_fails_the_delivery_and_is_not_quoted(monkeypatch, receiver):
    monkeypatch.setenv("ALL_PROXY", receiver.url.replace("http://", "socks4://me:hunter2@"))
    with pytest.raises(DeliveryFailed, match=r"ALL_PROXY.*socks5") as failure:
        post(receiver.url)
    assert "hunter2" not in str(failure.value)
    assert not receiver.posts


@pytest.mark.parametrize("start", [b"x-slow: ", b"content-length: 200\r\n\r\n"])
def test_an_answer_that_drips_does_not_outlast_the_timeout(start):
    def drip(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n" + start)
        for _ in range(200):
            time.sleep(0.05)
            connection.sendall(b"x")

    with serving_once(drip) as address, pytest.raises(DeliveryFailed, match=r"within 0\.3 s"):
        post(f"http://{address}", timeout="300ms")


def test_a_plain_ca_is_trusted_and_certificates_are_still_checked(tmp_path, monkeypatch):
    def as_in_python_3_13(default=ssl.create_default_context, **options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    tls, ca = home_made_server(tmp_path)
    with Receiver(tls) as receiver:

        def shake_hands(context, name="127.0.0.1"):
            with socket.create_connection(("127.0.0.1", URL(receiver.url).port)) as plain:
                context.wrap_socket(plain, server_hostname=name).close()

        with pytest.raises(ssl.SSLCertVerificationError, match="key usage"):
            shake_hands(as_in_python_3_13(cafile=ca))
        for_kafka = security_options(KafkaSettings(tls=True, ca_file=ca))["ssl_context"]
        shake_hands(for_kafka)
        with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
            shake_hands(for_kafka, "another.test")

        post(receiver.url, ca_file=ca)
        with pytest.raises(DeliveryFailed, match="CERTIFICATE_VERIFY_FAILED"):
            post(receiver.url)
        with pytest.raises(DeliveryFailed, match="mismatch"):
            post(receiver.url.replace("127.0.0.1", "localhost"), ca_file=ca)
    assert len(receiver.posts) == 1
