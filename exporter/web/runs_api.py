"""The routes under /api/v1/runs."""

import asyncio
from http import HTTPStatus
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from exporter.archive import Archive
from exporter.errors import did_you_mean
from exporter.results.record import MAX_RECORD_BYTES, RecordError, parse_record
from exporter.results.store import FILTERS, StoreError
from exporter.web.access import AccessRule

_PAGING = {"limit": (100, 1000), "offset": (0, 10**12)}  # default, most
_UPLOAD_SECONDS = 60
_TOO_LARGE = "The record is over 1 MiB. Keep raw samples out of it."


class _RefusedError(Exception):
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


class RunsApi:
    def __init__(self, archive: Archive, rule: AccessRule) -> None:
        self._archive, self._rule = archive, rule

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/runs", self._guarded(self._list)),
            web.get("/api/v1/runs/{run_id}", self._guarded(self._get)),
            web.put("/api/v1/runs/{run_id}", self._guarded(self._put)),
            web.delete("/api/v1/runs/{run_id}", self._guarded(self._delete)),
        ]

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            if refusal := self._rule.check(request.remote or "", request.headers):
                return json_response({"error": refusal.message}, refusal.status)
            try:
                return await handler(request)
            except _RefusedError as error:
                return json_response({"error": str(error)}, error.status)
            except StoreError as error:
                message = f"The store cannot be used, and nothing was changed: {error}"
                return json_response({"error": message}, HTTPStatus.SERVICE_UNAVAILABLE)

        return guarded

    async def _put(self, request: web.Request) -> web.Response:
        body = await _read_body(request)
        try:
            document = await asyncio.to_thread(parse_record, body)
        except RecordError as error:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, f"Not a valid record: {error}") from None
        run_id = document.record.run_id
        if run_id != request.match_info["run_id"]:
            message = f"`$.run_id` differs from the URL. Send it to /api/v1/runs/{run_id}."
            raise _RefusedError(HTTPStatus.BAD_REQUEST, message)
        created = await self._archive.put(document)
        return json_response({"run_id": run_id}, HTTPStatus.CREATED if created else HTTPStatus.OK)

    async def _get(self, request: web.Request) -> web.Response:
        document = await self._archive.get(request.match_info["run_id"])
        if document is None:
            raise _no_such_run()
        return json_response(msgspec.Raw(document))

    async def _delete(self, request: web.Request) -> web.Response:
        if not await self._archive.delete(request.match_info["run_id"]):
            raise _no_such_run()
        return web.Response(status=HTTPStatus.NO_CONTENT)

    async def _list(self, request: web.Request) -> web.Response:
        allowed = (*FILTERS, *_PAGING)
        for name in request.query.keys() - allowed:
            hint = did_you_mean(name, allowed) or f" Use {', '.join(allowed)}."
            raise _RefusedError(HTTPStatus.BAD_REQUEST, f"There is no parameter {name!r}.{hint}")
        limit, offset = (_paging_number(request, name) for name in _PAGING)
        documents, total = await self._archive.page(request.query, limit, offset)
        end = offset + len(documents)
        runs = [msgspec.Raw(document) for document in documents]
        next_offset = end if documents and end < total else None
        return json_response({"runs": runs, "total": total, "next_offset": next_offset})


async def _read_body(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_RECORD_BYTES:
        raise _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            return await request.read()
    except TimeoutError:
        raise _RefusedError(HTTPStatus.REQUEST_TIMEOUT, "The body came too slowly.") from None
    except web.HTTPRequestEntityTooLarge:
        raise _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE) from None
    except (web.RequestPayloadError, ConnectionError):
        raise _RefusedError(HTTPStatus.BAD_REQUEST, "The body is cut or garbled.") from None


def _paging_number(request: web.Request, name: str) -> int:
    default, most = _PAGING[name]
    text = request.query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= most):
        raise _RefusedError(HTTPStatus.BAD_REQUEST, f"`{name}` must be a number from 0 to {most}.")
    return int(text)


def _no_such_run() -> _RefusedError:
    return _RefusedError(HTTPStatus.NOT_FOUND, "There is no such run. GET /api/v1/runs lists them.")
