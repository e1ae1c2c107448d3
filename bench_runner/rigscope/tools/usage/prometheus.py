"""Instant queries to Prometheus, or to any server with its API."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec
import requests

from rigscope.servers import http
from rigscope.servers.urls import Url
from rigscope_exporter.common.errors import UsageError

_TIMEOUT_SECONDS = (5, 300)  # to connect, to answer


class Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, float]  # the time, and the value


class _Data(msgspec.Struct):
    result: list[Series]


class _Reply(msgspec.Struct):
    data: _Data


class Prometheus(NamedTuple):
    url: Url
    token: str

    @property
    def address(self) -> str:
        """Without a password."""
        return self.url.origin + self.url.path

    def query(self, expression: str, time: float) -> list[Series]:
        try:
            response = self._post({"query": expression, "time": f"{time:.3f}"})
            if response.ok and not response.is_redirect:
                return msgspec.json.decode(response.content, type=_Reply, strict=False).data.result
            reason = http.error_text(response)
            if response.status_code in {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}:
                reason += ". Put the user and password in the URL, or use --token-env"
        except (requests.RequestException, OSError) as error:
            reason = http.cause_of(error)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            reason = "its reply is not that of Prometheus"
        raise UsageError(
            f"Cannot read the usage from {self.address}: {reason[:500]}. --prometheus must name "
            "the Prometheus that scrapes the exporters."
        )

    def _post(self, form: dict[str, str]) -> requests.Response:
        url = self.url
        with http.session_for(url.origin) as session:
            return session.post(
                f"{url.scheme}://{url.credentials}{url.authority}{url.path}/api/v1/query",
                params=url.query,
                data=form,
                headers={"Authorization": f"Bearer {self.token}".encode()} if self.token else None,
                timeout=_TIMEOUT_SECONDS,
                allow_redirects=False,
            )
