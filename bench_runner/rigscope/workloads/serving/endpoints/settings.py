"""The settings that say where requests go, and what kind they are."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta

from rigscope.run.settings import Option
from rigscope.workloads.serving.endpoints.images import ImageSize, parse_image_size
from rigscope.workloads.serving.endpoints.output_check import output_rules
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.inputs.settings import DatasetSettings
from rigscope.workloads.serving.inputs.turns import Description
from rigscope.workloads.serving.values import ExtraBody, Header, parse_extra_body, parse_header
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import MASK

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_IMAGE_SIZE = ImageSize(512, 512)

_MOST_BATCH_SIZE, _MOST_IMAGES = 2048, 64
_BATCH_FIELDS = {"input", "query", "documents"}
_GENERATED = Description(format="generated", identity="")

_Text = Annotated[str, Meta(min_length=1)]


# fmt: off
class RequestSettings(DatasetSettings, frozen=True, kw_only=True):
    url: Annotated[
        str, Option("The server's URL, or a provider's base URL. /v1 is optional.", "URL")
    ] = DEFAULT_URL
    model: Annotated[
        _Text | None, Option("The model. Default: the server's only model.", "NAME", sweep=True)
    ] = None
    endpoint: Annotated[
        Literal["chat", "completions", "embeddings", "rerank"],
        Option("The API to call: chat, completions, embeddings or rerank.", "NAME"),
    ] = "chat"
    batch_size: Annotated[
        Annotated[int, Meta(ge=1, le=_MOST_BATCH_SIZE)] | None,
        Option("How many texts each request embeds or ranks. Default: 1 for embeddings, and "
               f"{ENDPOINTS['rerank'].default_batch_size} for rerank", "N", sweep=True),
    ] = None
    images: Annotated[
        Annotated[int, Meta(ge=0, le=_MOST_IMAGES)] | None,
        Option("How many generated images to add to each prompt.", "N", sweep=True),
    ] = None
    image_size: Annotated[
        ImageSize | None,
        Option(f"The size of those images, in pixels. Default: {DEFAULT_IMAGE_SIZE}", "WxH",
               sweep=True, parse=parse_image_size),
    ] = None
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
    timeout: Annotated[
        float, Meta(gt=0, le=604_800), Option("Seconds that one request may take.", "S")
    ] = 300
    # These are learned from the server.
    refused_fields: tuple[str, ...] | None = None
    input_limit_tokens: int | None = None
# fmt: on

    @property
    def generates_tokens(self) -> bool:
        return ENDPOINTS[self.endpoint].default_batch_size is None

    @property
    def prompts_per_request(self) -> int:
        """How many prompts, or rows of a data set, go into one request."""
        if self._description.has_documents:
            return 1
        return self.batch_size or ENDPOINTS[self.endpoint].default_batch_size or 1

    @property
    def sends_images(self) -> bool:
        return bool(self.images) or self._description.has_images

    @property
    def _description(self) -> Description:
        dataset = self.open_dataset()
        return dataset.description if dataset else _GENERATED

    def params(self) -> dict[str, Any]:
        """Any header, and any part of a query, may be a secret, so only their names are stored."""
        stored = {
            "url": re.sub(r"(?<==)[^&]+", MASK, self.url),
            "header": list(dict.fromkeys(header.name for header in self.header)),
            "extra_body": self.extra_body and self.extra_body.fields,
            "image_size": str(self.image_size or DEFAULT_IMAGE_SIZE) if self.images else None,
        }
        return {k: v for k, v in (super().params() | stored).items() if v is not None}

    def load(self) -> dict[str, Any]:
        load = super().load()
        if self.endpoint != "chat":
            load["endpoint"] = self.endpoint
        if not (self.generates_tokens or self._description.has_documents):
            load["batch"] = self.prompts_per_request
        if self.images:
            load |= {"images": self.images, "image": str(self.image_size or DEFAULT_IMAGE_SIZE)}
        if self.extra_body and (rules := output_rules(self.extra_body.fields)):
            load["reply"] = "tools" if rules.tools else "json"
        return load


def check_request_settings(s: RequestSettings) -> None:
    endpoint, dataset = ENDPOINTS[s.endpoint], s.open_dataset()
    rows = dataset.description if dataset else _GENERATED
    extra_fields = s.extra_body.fields if s.extra_body else {}
    # fmt: off
    for conditions, message in (
        ((not endpoint.takes_conversations, s.sends_images), "Images need --endpoint chat."),
        ((not endpoint.takes_conversations, rows.has_messages),
         "Conversations need --endpoint chat."),
        ((not s.generates_tokens, rows.has_sessions),
         f"The data set has sessions, which --endpoint {s.endpoint} cannot send."),
        ((s.image_size, s.images is None), "--image-size needs --images, such as --images 1."),
        ((s.images, rows.has_images), "The data set has its own images. Leave out --images."),
        ((s.batch_size, s.generates_tokens),
         "--batch-size needs --endpoint embeddings or rerank. For more requests at once, use "
         "--concurrency."),
        ((not endpoint.takes_query, rows.has_documents),
         "The data set has documents to rank. Add --endpoint rerank."),
        ((endpoint.takes_query, dataset, not rows.has_documents),
         "--endpoint rerank needs a data set whose rows have a `query` and its `documents`."),
        ((s.batch_size, rows.has_documents),
         "Each row of the data set has its own documents. Leave out --batch-size."),
        ((s.prompts_per_request > 1, rows.is_trace),
         "Each row of a trace is one request. Leave out --batch-size."),
        ((not s.generates_tokens, _BATCH_FIELDS & extra_fields.keys()),
         "--extra-body cannot set input, query or documents. Use --dataset."),
    ):
        if all(conditions):
            raise UsageError(message)
    # fmt: on
