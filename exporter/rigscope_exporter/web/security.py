"""`--web.config.file`: TLS and basic authentication, in the Prometheus exporters' format."""

import asyncio
import base64
import hashlib
import logging
import re
import ssl
from pathlib import Path
from typing import NamedTuple

from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.config.file import read_config_file

_USERS, _HEADERS, _TLS = "basic_auth_users.", "http_server_config.headers.", "tls_server_config."
_TLS_FILES = ("cert_file", "key_file", "client_ca_file")
_TLS_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_TLS_CHOICES: dict[str, dict[str, object]] = {
    "min_version": dict(_TLS_VERSIONS),
    "max_version": dict(_TLS_VERSIONS),
    "client_auth_type": {
        "NoClientCert": ssl.CERT_NONE,
        "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
        "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
    },
}
_CONTEXT_ATTRIBUTES = {
    "min_version": "minimum_version",
    "max_version": "maximum_version",
    "client_auth_type": "verify_mode",
}
_KNOWN = {_TLS + name for name in (*_TLS_FILES, *_TLS_CHOICES)}
_HARMLESS = {"http_server_config.http2", f"{_TLS}prefer_server_cipher_suites"}
# Ignoring one of these settings would leave the server less secure than its owner expects.
_UNSUPPORTED = re.compile(
    r"rate_limit\..+|tls_server_config\."
    r"(cert|key|client_ca|client_allowed_sans|cipher_suites|curve_preferences)"
)
_BCRYPT_HASH = re.compile(r"\$2[abxy]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53}")
_BCRYPT_BYTES = 72
_REMEMBERED_LOGINS = 100

log = logging.getLogger(__name__)


class Passwords:
    def __init__(self, hashes: dict[str, str]) -> None:
        self._hashes = {user.encode(): hashed.encode() for user, hashed in hashes.items()}
        self._accepted: set[bytes] = set()  # bcrypt takes 70 ms: too much for every scrape
        self._one_at_a_time = asyncio.Lock()

    async def accept(self, authorization: str) -> bool:
        scheme, _, encoded = authorization.partition(" ")
        try:
            login = base64.b64decode(encoded.strip(), validate=True)
        except ValueError:
            return False
        if scheme.lower() != "basic":
            return False
        digest = hashlib.sha256(login).digest()
        if digest in self._accepted:
            return True
        async with self._one_at_a_time:  # password guessing can use one core at most
            right = await asyncio.to_thread(self._check, login)
        if right and len(self._accepted) < _REMEMBERED_LOGINS:
            self._accepted.add(digest)
        return right

    def _check(self, login: bytes) -> bool:
        import bcrypt  # noqa: PLC0415 - most exporters have no passwords

        user, _, password = login.partition(b":")
        # An unknown user takes as long as a known one.
        hashed = self._hashes.get(user) or next(iter(self._hashes.values()))
        return bcrypt.checkpw(password[:_BCRYPT_BYTES], hashed) and user in self._hashes


class WebSecurity(NamedTuple):
    tls: ssl.SSLContext | None
    passwords: Passwords | None
    headers: dict[str, str]


def load_web_security(file_name: str) -> WebSecurity:
    path = Path(file_name)
    settings = read_config_file(path) if file_name else {}
    settings = {k: v for k, v in settings.items() if v or k.startswith(_USERS)}
    for key in settings.keys() - _KNOWN - _HARMLESS:
        if _UNSUPPORTED.fullmatch(key):
            raise UsageError(f"{path}: {key} is not supported. Remove it, or put a proxy in front.")
        if not key.startswith((_USERS, _HEADERS)):
            hint = did_you_mean(key, [*_KNOWN, _USERS + key.partition(".")[2]])
            raise UsageError(f"{path}: there is no setting {key}.{hint}")
    hashes, tls = _section(settings, _USERS), _section(settings, _TLS)
    for user, hashed in hashes.items():
        if not _BCRYPT_HASH.fullmatch(hashed):
            raise UsageError(f"{path}: {user} has no bcrypt hash. `htpasswd -nB {user}` makes one.")
    return WebSecurity(
        tls=_Certificates(path, tls).context if tls else None,
        passwords=Passwords(hashes) if hashes else None,
        headers=_section(settings, _HEADERS),
    )


def _section(settings: dict[str, str], prefix: str) -> dict[str, str]:
    return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}


class _Certificates:
    """A TLS context that picks up a renewed certificate with the next connection."""

    def __init__(self, path: Path, settings: dict[str, str]) -> None:
        self._path, self._settings = path, settings
        self._files = {
            name: path.parent / settings[name] for name in _TLS_FILES if name in settings
        }
        if not {"cert_file", "key_file"} <= self._files.keys():
            raise UsageError(f"{path}: tls_server_config needs both cert_file and key_file.")
        checks_clients = settings.get("client_auth_type", "NoClientCert") != "NoClientCert"
        if checks_clients != ("client_ca_file" in settings):
            raise UsageError(
                f"{path}: set client_ca_file and client_auth_type together, or neither."
            )
        self._loaded = self._stamps()
        self.context = self._current = self._load()
        self.context.sni_callback = self._on_handshake

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        for name in _TLS_CHOICES.keys() & self._settings.keys():
            choices = _TLS_CHOICES[name]
            if self._settings[name] not in choices:
                raise UsageError(f"{self._path}: {name} must be one of {', '.join(choices)}.")
            setattr(context, _CONTEXT_ATTRIBUTES[name], choices[self._settings[name]])
        try:
            # An empty password, or OpenSSL would ask for one on the terminal.
            context.load_cert_chain(self._files["cert_file"], self._files["key_file"], password="")
            if "client_ca_file" in self._files:
                context.load_verify_locations(self._files["client_ca_file"])
        except OSError as error:
            names = ", ".join(map(str, self._files.values()))
            raise UsageError(
                f"Cannot load {names}: {error.strerror}. "
                "They must be unencrypted PEM files, and the key must match the certificate."
            ) from None
        return context

    def _on_handshake(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        if (stamps := self._stamps()) != self._loaded:
            self._loaded = stamps
            try:
                self._current = self._load()
            except UsageError as error:
                log.warning("%s The earlier certificate stays in use.", error)
        connection.context = self._current

    def _stamps(self) -> list[int] | None:
        try:
            return [file.stat().st_mtime_ns for file in self._files.values()]
        except OSError:
            return None
