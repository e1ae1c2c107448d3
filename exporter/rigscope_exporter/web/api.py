"""What the routes behind the access rule share."""

import asyncio
from http import HTTPStatus
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from rigscope_exporter.records.record import MAX_RECORD_BYTES
from rigscope_exporter.store.database import StoreError
from rigscope_exporter.web.access import AccessRule

_UPLOAD_SECONDS = 60
_TOO_LARGE = "The request body is over 1 MiB. Leave raw samples out of the record."


class RefusedError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def json_response(body: Any, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    headers = {"X-Content-Type-Options": "nosniff"}
    if status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    encoded = msgspec.json.encode(body) + b"\n"
    return web.Response(
        body=encoded, status=status, content_type="application/json", headers=headers
    )


def guarded(rule: AccessRule, handler: Handler) -> Handler:
    async def checked(request: web.Request) -> web.StreamResponse:
        if refusal := rule.check(request.remote or "", request.headers):
            return json_response({"error": refusal.message}, refusal.status)
        try:
            return await handler(request)
        except RefusedError as error:
            return json_response({"error": str(error)}, error.status)
        except StoreError as error:
            message = f"The store cannot be used, and nothing was changed: {error}"
            return json_response({"error": message}, HTTPStatus.SERVICE_UNAVAILABLE)

    return checked


async def read_body(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_RECORD_BYTES:
        raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            return await request.read()
    except TimeoutError:
        raise RefusedError(HTTPStatus.REQUEST_TIMEOUT, "The upload timed out.") from None
    except web.HTTPRequestEntityTooLarge:
        raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE) from None
    except (web.RequestPayloadError, ConnectionError):
        raise RefusedError(HTTPStatus.BAD_REQUEST, "The body is incomplete or corrupt.") from None
