"""The routes under /api/v1/deployments."""

import asyncio
from http import HTTPStatus

from aiohttp import web

from rigscope_exporter.records.deployment import parse_message
from rigscope_exporter.records.record import RUN_ID
from rigscope_exporter.records.validation import RecordError
from rigscope_exporter.web.access import AccessRule
from rigscope_exporter.web.api import RefusedError, guarded, json_response, read_body
from rigscope_exporter.web.archive import Archive

_UNKNOWN = "There is no such deployment. If it is running, it must send its description again."


class DeploymentsApi:
    def __init__(self, archive: Archive, rule: AccessRule) -> None:
        self._archive, self._registry, self._rule = archive, archive.deployments, rule

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v1/deployments", guarded(self._rule, self._list)),
            web.get("/api/v1/deployments/{id}", guarded(self._rule, self._get)),
            web.put("/api/v1/deployments/{id}", guarded(self._rule, self._put)),
            web.delete("/api/v1/deployments/{id}", guarded(self._rule, self._delete)),
        ]

    async def _list(self, _: web.Request) -> web.Response:
        await self._archive.submit("read", self._registry.load)
        return json_response({"deployments": self._registry.current()})

    async def _get(self, request: web.Request) -> web.Response:
        found = await self._archive.submit("read", lambda: self._registry.get(_id_of(request)))
        if found is None:
            raise RefusedError(HTTPStatus.NOT_FOUND, _UNKNOWN)
        return json_response(found)

    async def _put(self, request: web.Request) -> web.Response:
        name = _id_of(request)
        try:
            message = await asyncio.to_thread(parse_message, await read_body(request))
        except RecordError as error:
            raise RefusedError(HTTPStatus.BAD_REQUEST, f"Not a valid message: {error}") from None
        if not await self._archive.submit("write", lambda: self._registry.receive(name, message)):
            raise RefusedError(HTTPStatus.NOT_FOUND, _UNKNOWN)
        return json_response({"id": name})

    async def _delete(self, request: web.Request) -> web.Response:
        if not await self._archive.submit("write", lambda: self._registry.delete(_id_of(request))):
            raise RefusedError(HTTPStatus.NOT_FOUND, _UNKNOWN)
        return web.Response(status=HTTPStatus.NO_CONTENT)


def _id_of(request: web.Request) -> str:
    if not RUN_ID.fullmatch(request.match_info["id"]):
        raise RefusedError(HTTPStatus.BAD_REQUEST, f"The id must match {RUN_ID.pattern}")
    return request.match_info["id"]
