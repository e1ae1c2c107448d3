"""Which certificates are trusted."""

import ssl
from typing import NamedTuple, Self

from rigscope.servers.http import authority_file
from rigscope_exporter.common.errors import UsageError

CERTIFICATE_ADVICE = "SSL_CERT_FILE to the file of its certificate authority, or add --insecure"


class Trust(NamedTuple):
    verifies: bool
    authority_file: str | None = None  # by default, the system's authorities are trusted

    @classmethod
    def from_environment(cls, *, insecure: bool) -> Self:
        if insecure:
            return cls(verifies=False)
        return cls(verifies=True, authority_file=authority_file("SSL_CERT_FILE"))

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.authority_file)
        except OSError as error:
            raise UsageError(
                f"Cannot read the certificates in {self.authority_file}: {error}."
            ) from None
        if not self.verifies:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context

    def for_requests(self) -> str | bool:
        """The same trust, as the `verify` setting of the requests library."""
        if not self.verifies:
            return False
        system = ssl.get_default_verify_paths()
        return self.authority_file or system.cafile or system.capath or True


def is_certificate_error(error: BaseException | None) -> bool:
    """The requests library wraps the error of the ssl module in several others."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
