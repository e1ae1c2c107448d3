"""The routes under /api/v1/runs."""

import asyncio
from http import HTTPStatus
from typing import get_args

import msgspec
from aiohttp import web

from rigscope_exporter.common.errors import did_you_mean
from rigscope_exporter.records.record import Status, parse_record
from rigscope_exporter.records.validation import RecordError
from rigscope_exporter.store.runs import FILTERS
from rigscope_exporter.web.access import AccessRule
from rigscope_exporter.web.api import RefusedError, guarded, json_response, read_body
from rigscope_exporter.web.archive import Archive

_PAGING = {"limit": (100, 1000), "offset": (0, 10**12)}  # default, most


class RunsApi:
    def __init__(self, archive: Archive, rule: AccessRule) -> None:
        self._archive, self._rule = archive, rule

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/runs", guarded(self._rule, self._list)),
            web.get("/api/v1/runs/{run_id}", guarded(self._rule, self._get)),
            web.put("/api/v1/runs/{run_id}", guarded(self._rule, self._put)),
            web.delete("/api/v1/runs/{run_id}", guarded(self._rule, self._delete)),
        ]

    async def _put(self, request: web.Request) -> web.Response:
        body = await read_body(request)
        try:
            document = await asyncio.to_thread(parse_record, body)
        except RecordError as error:
            raise RefusedError(HTTPStatus.BAD_REQUEST, f"Not a valid record: {error}") from None
        run_id = document.record.run_id
        if run_id != request.match_info["run_id"]:
            message = f"`$.run_id` differs from the URL. Send it to /api/v1/runs/{run_id}."
            raise RefusedError(HTTPStatus.BAD_REQUEST, message)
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
            raise RefusedError(HTTPStatus.BAD_REQUEST, f"There is no parameter {name!r}.{hint}")
        if request.query.get("status", "ok") not in get_args(Status):
            raise RefusedError(
                HTTPStatus.BAD_REQUEST, f"`status` is one of {', '.join(get_args(Status))}."
            )
        limit, offset = (_paging_number(request, name) for name in _PAGING)
        documents, total = await self._archive.page(request.query, limit, offset)
        end = offset + len(documents)
        runs = [msgspec.Raw(document) for document in documents]
        next_offset = end if documents and end < total else None
        return json_response({"runs": runs, "total": total, "next_offset": next_offset})


def _paging_number(request: web.Request, name: str) -> int:
    default, most = _PAGING[name]
    text = request.query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= most):
        raise RefusedError(HTTPStatus.BAD_REQUEST, f"`{name}` must be a number from 0 to {most}.")
    return int(text)


def _no_such_run() -> RefusedError:
    return RefusedError(HTTPStatus.NOT_FOUND, "There is no such run. GET /api/v1/runs lists them.")
