"""`--web.config.file`: TLS and passwords."""

import json

import bcrypt
import pytest
import requests

from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.web.security import load_web_security
from tests.rig import exporter_thread
from tests.rig.exporter import a_record
from tests.rig.processes import certify, rigscope

start_exporter = exporter_thread.start_exporter

TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
# htpasswd writes $2y$.
HASH = (
    bcrypt.hashpw(b"open sesame", b"$2b$04$abcdefghijklmnopqrstuu").decode().replace("$2b$", "$2y$")
)
USERS = f"basic_auth_users:\n  a.user: {HASH}\n"


@pytest.fixture
def start_secure(start_exporter, tmp_path):
    def start(text, **more):
        (tmp_path / "web.yml").write_text(text)
        exporter = start_exporter(
            f"--web.config.file={tmp_path}/web.yml", "--no-collector.nvidia", **more
        )
        if "tls_server_config" in text:
            exporter.url = exporter.url.replace("http:", "https:")
        return exporter

    return start


def test_passwords_guard_everything_but_the_health_check(start_secure):
    exporter = start_secure(USERS + "http_server_config: {headers: {X-Frame-Options: deny}}")
    login = ("a.user", "open sesame")

    for _ in range(2):  # the second time it is remembered
        assert exporter.get("/metrics", auth=login).headers["X-Frame-Options"] == "deny"
    assert exporter.put(a_record(), auth=login).status_code == 201
    for wrong in (None, ("a.user", "x" * 100), ("nobody", "open sesame")):
        for path in ("/", "/metrics", "/api/v1/snapshot", "/api/v1/runs"):
            assert exporter.get(path, auth=wrong).status_code == 401
    for header in ("Bearer ", "Basic é", "Basic"):
        assert exporter.get("/metrics", headers={"Authorization": header}).status_code == 401
    assert exporter.get("/-/healthy").ok


def test_a_runner_pushes_over_tls_with_the_token(start_secure, tmp_path):
    certificate, token = certify(tmp_path, "server"), {"RIGSCOPE_TOKEN": "sesame-123"}
    exporter = start_secure(TLS + USERS, env=token)
    (tmp_path / "run.json").write_text(json.dumps(a_record()))
    push = ("push", tmp_path / "run.json", f"--push={exporter.url}")

    assert "certificate" in rigscope(*push, env=token, status=2).stderr
    authorities = {"REQUESTS_CA_BUNDLE": certificate, "SSL_CERT_FILE": certify(tmp_path, "other")}
    rigscope(*push, env=token | authorities)

    assert (
        "run-1" in exporter.get("/metrics", verify=certificate, auth=("a.user", "open sesame")).text
    )


def test_a_renewed_certificate_is_served_without_a_restart(start_secure, tmp_path):
    certificate = certify(tmp_path, "server")
    exporter = start_secure(TLS)
    assert exporter.get("/metrics", verify=certificate).ok

    certify(tmp_path, "server")

    assert exporter.get("/metrics", verify=certificate).ok


def test_client_certificates_can_be_required(start_secure, tmp_path):
    server, client, stranger = (certify(tmp_path, name) for name in ("server", "client", "other"))
    required = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: client.crt\n"
    exporter = start_secure(TLS + required)

    assert exporter.get("/metrics", verify=server, cert=(client, client[:-3] + "key")).ok
    for given in (None, (stranger, stranger[:-3] + "key")):
        with pytest.raises(requests.ConnectionError):
            exporter.get("/metrics", verify=server, cert=given)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TLS.replace("key_file", "keyfile"), "Did you mean tls_server_config.key_file?"),
        (USERS.replace("users", "user"), "Did you mean basic_auth_users.a.user?"),
        ("basic_auth_users: {me: hunter2}", "me has no bcrypt hash"),
        ("basic_auth_users: {me: }", "me has no bcrypt hash"),
        ("tls_server_config: {cert_file: a}", "needs both"),
        (TLS, "Cannot load"),
        (TLS + "  min_version: TLS10", "TLS12, TLS13"),
        (TLS + "  client_ca_file: ca.crt", "together"),
        (TLS + "  client_allowed_sans: [a]", "not supported"),
    ],
)
def test_a_mistake_never_leaves_the_server_open(tmp_path, text, message):
    (tmp_path / "web.yml").write_text(text)

    with pytest.raises(UsageError) as caught:
        load_web_security(str(tmp_path / "web.yml"))

    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)
