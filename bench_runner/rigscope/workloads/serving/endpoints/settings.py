"""The settings that say where requests go, and what kind they are."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta

from rigscope.run.settings import Option
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.inputs.dataset import read_dataset
from rigscope.workloads.serving.inputs.settings import DatasetSettings
from rigscope.workloads.serving.values import ExtraBody, Header, parse_extra_body, parse_header
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import MASK

DEFAULT_URL = "http://127.0.0.1:8000"

_Text = Annotated[str, Meta(min_length=1)]


# fmt: off
class RequestSettings(DatasetSettings, frozen=True, kw_only=True):
    url: Annotated[str, Option("The server's URL. /v1 is optional.", "URL")] = DEFAULT_URL
    model: Annotated[
        _Text | None, Option("The model. Default: the server's only model.", "NAME", sweep=True)
    ] = None
    endpoint: Annotated[
        Literal["chat", "completions"], Option("The API to call: chat or completions.", "NAME")
    ] = "chat"
    api_key_env: Annotated[
        _Text | None,
        Option("The environment variable that holds the API key. Default: RIGSCOPE_API_KEY, or "
               "OPENAI_API_KEY for OpenAI.", "NAME"),
    ] = None
    header: Annotated[
        tuple[Header, ...], Option("An extra HTTP header.", "NAME:VALUE", parse=parse_header)
    ] = ()
    extra_body: Annotated[
        ExtraBody | None,
        Option("A JSON object of extra fields for each request. A null value removes its field.",
               "JSON", parse=parse_extra_body),
    ] = None
    insecure: Annotated[bool, Option("Do not verify the server's certificate.")] = False
# fmt: on

    @property
    def generates_tokens(self) -> bool:
        return not ENDPOINTS[self.endpoint].takes_batches

    def params(self) -> dict[str, Any]:
        """Any header, and any part of a query, may be a secret, so only their names are stored."""
        stored = {
            "url": re.sub(r"(?<==)[^&]+", MASK, self.url),
            "header": list(dict.fromkeys(header.name for header in self.header)),
            "extra_body": self.extra_body and self.extra_body.fields,
        }
        return {k: v for k, v in (super().params() | stored).items() if v is not None}

    def load(self) -> dict[str, Any]:
        if self.endpoint == "chat":
            return super().load()
        return super().load() | {"endpoint": self.endpoint}


def check_request_settings(settings: RequestSettings) -> None:
    if settings.dataset and not ENDPOINTS[settings.endpoint].takes_conversations:
        entries = read_dataset(settings.dataset).entries
        if any(entry.prompt.startswith(b"[") for entry in entries):
            raise UsageError("Conversations need --endpoint chat.")
