"""A reply that TLS has decrypted, and libpq has not yet read, does not show on the socket."""

import contextlib
import datetime
import select
import socket
import ssl
import threading
from urllib.parse import urlsplit

import pytest

from tercet.stores._protocol import Put
from tests.stores.shorthand import apply
from tests.support.servers import HOST


@pytest.fixture
def tls(tmp_path):
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    days = datetime.datetime(2020, 1, 1), datetime.datetime(2100, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *days).sign(key, None)
    path = tmp_path / "server.pem"
    path.write_bytes(
        key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
        + certificate.public_bytes(forms.Encoding.PEM)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@pytest.fixture
def gateway_url(postgres_url, tls):
    """A gateway that ends TLS, and sends replies in records of the largest size."""
    port = urlsplit(postgres_url).port

    def serve(plain):
        plain.recv(8)
        plain.sendall(b"S")
        with (
            contextlib.suppress(OSError),
            tls.wrap_socket(plain, server_side=True) as client,
            socket.create_connection((HOST, port)) as server,
        ):
            while request := client.recv(1 << 20):
                server.sendall(request)
                reply = b""
                while not select.select([client], [], [], 0.001)[0]:
                    if select.select([server], [], [], 0)[0]:
                        reply += server.recv(1 << 20)
                    if reply.endswith(b"Z\0\0\0\x05I"):
                        # A short record first, so that a full one finds libpq's buffer part used.
                        client.sendall(reply[:4000])
                        client.sendall(reply[4000:])
                        break

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        url = postgres_url.replace(f":{port}/", f":{listener.getsockname()[1]}/")
        yield f"{url}&sslmode=require&gssencmode=disable"
        listener.shutdown(socket.SHUT_RDWR)


# Replies that end just past libpq's buffer of 32 KiB. Its newest releases pass this by themselves.
@pytest.mark.parametrize("length", range(32_700, 32_740, 10))
def test_a_reply_in_large_records_is_read_to_its_end(postgres_url, gateway_url, opened, length):
    apply(opened(postgres_url), Put("page", "x" * length))
    (document,) = opened(f"{gateway_url}&retry_for=2").documents("page")
    assert document.text == "x" * length
