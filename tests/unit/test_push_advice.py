"""The advice for a failed push follows from the type of the error."""

import socket
import ssl
import threading

import msgspec
import requests

from rigscope.results import push
from rigscope_exporter.records.record import parse_record
from tests.rig.runs import a_run

DOCUMENT = parse_record(msgspec.json.encode(a_run()))


def test_a_server_that_closes_without_a_reply_may_want_tls():
    def close_one():
        with server.accept()[0] as connection:
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(1 << 16):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        (thread := threading.Thread(target=close_one)).start()
        delivery = push.send(DOCUMENT, f"http://127.0.0.1:{server.getsockname()[1]}", "")
        thread.join()

    assert delivery.reason.endswith("use https://")


def test_an_untrusted_certificate_is_recognised_whatever_its_wording(monkeypatch, dead_url):
    def refuse(*_):
        raise requests.exceptions.SSLError from ssl.SSLCertVerificationError(1, "in other words")

    assert push.send(DOCUMENT, dead_url, "").reason == "Connection refused"
    monkeypatch.setattr(push, "call_exporter", refuse)
    assert "REQUESTS_CA_BUNDLE" in push.send(DOCUMENT, dead_url, "").reason
