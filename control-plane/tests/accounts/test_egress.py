"""Only this test's own servers on loopback are ever dialled. Other ranges are judged as values."""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import quote

import httpx
import pytest

from falsework_control.accounts import egress
from falsework_control.frame.problems import Invalid
from harness.receiver import receiving

INTERNAL = """
    0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 127.255.255.254 169.254.0.1 172.16.0.1 172.31.255.255
    192.0.0.8 192.168.0.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1 fc00::1 fd00::1 fec0::1 ff02::1 ::10.0.0.1
    ::ffff:127.0.0.1 ::ffff:169.254.0.1 64:ff9b::10.0.0.1 2002:a00:1::
"""
PUBLIC = "11.0.0.1 172.32.0.1 2a00::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1"


@pytest.mark.parametrize("text", INTERNAL.split() + PUBLIC.split())
def test_which_addresses_are_public(text):
    assert egress.is_allowed("host", ip_address(text), []) == (text in PUBLIC.split())


def test_an_operator_lists_addresses_networks_and_names():
    listed = ["10.1.0.0/16", "fd00::7", "Mirror.Example"]

    def allowed(host, address):
        return egress.is_allowed(host, ip_address(address), listed)

    assert allowed("any", "10.1.2.3")
    assert allowed("any", "fd00::7")
    assert allowed("mirror.example.", "192.168.0.1")
    assert not allowed("any", "10.2.0.1")
    assert not allowed("mirror.example.evil.example", "192.168.0.1")


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
)
def test_loopback_is_refused_in_any_spelling(host):
    with receiving() as server, egress.client() as http:
        url = f"http://user@{host}:{server.server_port}/"
        with pytest.raises(egress.RefusedTarget):
            egress.check_url(url)
        with pytest.raises(egress.RefusedTarget):
            http.get(url)
        assert server.requests == []


@pytest.mark.parametrize(
    "url", ["", "file:///x", "ftp://a.example", "http://", "http://a:99999", "http://a\n.example"]
)
def test_only_http_urls_are_taken(url):
    with pytest.raises(Invalid):
        egress.check_url(url)


def test_a_redirect_is_judged_like_the_first_request(receiver):
    with receiving("127.0.0.2") as unlisted, egress.client() as http:
        assert http.get(f"{receiver.url}?to={quote(receiver.url)}next").status_code == 200
        with pytest.raises(egress.RefusedTarget):
            http.get(f"{receiver.url}?to={quote(unlisted.url)}")
        assert unlisted.requests == []


def answer_names_with(monkeypatch, addresses):
    def resolve(host, only_numeric=0):
        return [] if only_numeric else [ip_address(one) for one in addresses()]

    monkeypatch.setattr(egress, "resolve", resolve)


def test_a_name_is_resolved_once_and_every_address_must_pass(receiver, monkeypatch):
    answers = [["127.0.0.1"], ["127.0.0.1", "127.0.0.2"]]
    answer_names_with(monkeypatch, lambda: answers.pop(0))
    host = f"hooks.example:{receiver.server_port}"
    with egress.client() as http:
        http.get(f"http://{host}/")
        with pytest.raises(egress.RefusedTarget):
            http.get(f"http://{host}/")
    assert [request.headers["Host"] for request in receiver.requests] == [host]


def test_a_certificate_is_checked_against_the_name(settings, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hooks.example -addext"
    options = ["subjectAltName=DNS:hooks.example", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    settings.ALLOWED_PRIVATE_TARGETS = ["127.0.0.1"]
    answer_names_with(monkeypatch, lambda: ["127.0.0.1"])
    monkeypatch.setattr(
        egress, "system_tls", lambda: ssl.create_default_context(cafile=certificate)
    )

    with receiving(tls=tls) as server, egress.client() as http:
        assert http.get(f"https://hooks.example:{server.server_port}/").status_code == 200
        with pytest.raises(httpx.ConnectError, match="mismatch"):
            http.get(f"https://other.example:{server.server_port}/")


def test_a_server_that_drips_its_headers_is_cut_off(settings):
    settings.ALLOWED_PRIVATE_TARGETS = ["127.0.0.1"]
    over = threading.Event()

    def drip(listener):
        with listener.accept()[0] as peer, suppress(OSError):
            peer.sendall(b"HTTP/1.1 200 OK\r\nSlow: ")
            while not over.wait(0.05):
                peer.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener, egress.client(timeout=0.5) as http:
        threading.Thread(target=drip, args=[listener], daemon=True).start()
        with pytest.raises(httpx.TransportError):
            http.get(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        over.set()
