"""The one parser of the URLs that users type."""

from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.servers.urls import parse_url
from rigscope_exporter.common.errors import UsageError

EXAMPLE = "http://box:1"
LIKE_OLLAMA = {"default_host": "127.0.0.1", "default_port": 11434, "ignore_bad_port": True}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (' "box:1/" ', "http://box:1"),
        ("http://box", "http://box:80"),
        ("HTTPS://Box/a b/", "https://box:443/a%20b"),
        ("box:99999", "http://box:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::]:5", "http://[::1]:5"),
        ("[2001:db8::1]", "http://[2001:db8::1]:11434"),
        ("bücher.example", "http://xn--bcher-kva.example:11434"),
        ("box/?next=http://other", "http://box:11434"),
    ],
)
def test_spellings(text, expected):
    url = parse_url(text, EXAMPLE, **LIKE_OLLAMA)
    assert url.origin + url.path == expected


def test_credentials_are_decoded_and_kept_out_of_the_origin():
    url = parse_url("https://me:p%40ss@box/v1?k=1", EXAMPLE)
    assert (url.user, url.password, url.credentials) == ("me", "p@ss", "me:p%40ss@")
    assert (url.origin, url.host_header, url.query) == ("https://box:443", "box", "k=1")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("ftp://box", "http://"),
        ("http://me:hunter2@box:0", "port"),
        (":80", "host"),
        ("a b", "host"),
        ("a..b", "host"),
        ("box/\r\nX: 1", "control"),
    ],
)
def test_an_error_names_the_fault_and_hides_the_password(text, fault):
    with pytest.raises(UsageError, match=f"valid URL: [^.]*{fault}") as error:
        parse_url(text, EXAMPLE)
    assert "hunter2" not in str(error.value)


@given(st.text("htps:/[].01a @%?ü", max_size=20))
def test_any_text_gives_an_error_or_a_url_that_urllib_reads_alike(text):
    with suppress(UsageError):
        url = parse_url(text, EXAMPLE)
        parts = urlsplit(url.origin)
        assert (parts.hostname, parts.port) == (url.host, url.port)
