"""Reads the routes in which a model server describes itself."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import requests

TIMEOUT_SECONDS = (3, 10)  # to connect, to answer


class Routes:
    def __init__(self, session: requests.Session, url: str, model: str | None) -> None:
        """`model` says which model is meant, if the server has several."""
        self.session, self.url, self.model = session, url, model
        self.refused = False  # some route needed an API key
        self.redirect: str | None = None  # where the server sent the request for its models
        self._texts: dict[str, str] = {}

    def text(self, path: str) -> str:
        """The reply's body, or an empty string if the server does not have this route."""
        if path not in self._texts:
            response = self.session.get(
                self.url + path, timeout=TIMEOUT_SECONDS, allow_redirects=False
            )
            self.refused |= response.status_code in {401, 403}
            if response.is_redirect and path == "/v1/models":
                self.redirect = response.headers["Location"]
            self._texts[path] = response.text if response.status_code == requests.codes.ok else ""
        return self._texts[path]

    def json(self, path: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(self.text(path)), dict):
                return found
        return {}

    def listed_models(self) -> list[dict[str, Any]]:
        if isinstance(models := self.json("/v1/models").get("data"), list):
            return [model for model in models if isinstance(model, dict)]
        return []

    def first_model(self) -> dict[str, Any]:
        """Any others in the list are its other names, or its LoRA adapters."""
        return next(iter(self.listed_models()), {})

    def named_model(self) -> dict[str, Any]:
        for listed in self.listed_models():
            aliases = listed.get("aliases")
            if listed.get("id") == self.model or (
                isinstance(aliases, list) and self.model in aliases
            ):
                return listed
        return {}


def router_query(model: str) -> str:
    """llama-server in router mode needs the model's name. Asking must not load the model."""
    return "?" + urlencode({"model": model, "autoload": "false"})


def labels_of(metric: str, metrics_text: str) -> dict[str, str]:
    """The labels of a metric's first series, which is how servers publish their settings."""
    line = re.search(rf"^{metric}\{{(.*)\}}", metrics_text, re.MULTILINE)
    return dict(re.findall(r'(\w+)="([^"]*)"', line[1])) if line else {}
