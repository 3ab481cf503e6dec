"""The explorer's requests. Quick ones are answered here, and slow ones by two workers."""

import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from multiway import datasets
from multiway.analysis.display_kinds import DISPLAY_KINDS
from multiway.app.explorer import answers, downloads, uploads
from multiway.app.explorer.guards import limited_body
from multiway.app.explorer.sources import FileSource, SampleSource, Source, sample_title
from multiway.app.explorer.view import (
    INDEPENDENCES,
    MAX_HISTORY,
    SHADINGS,
    Arranged,
    Display,
    View,
    first_variables,
    fitted,
    model_of,
    models_tried,
    part,
    reading_of,
)
from multiway.app.explorer.worker import Worker
from multiway.errors import InputError, LimitError, MultiwayError, check_choice
from multiway.models.fitting import as_model
from multiway.plots.plot import FORMATS
from multiway.tables.table import Table

MAX_REQUEST_BYTES = 2_000_000
MAX_UPLOADS_KEPT = 10

_TABLES_KEPT = 8
_UNREAD_KEPT = 3
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATIC = {f.name: f for f in (Path(__file__).parent / "static").iterdir() if f.suffix in _TYPES}


class Routes:
    """The tables that the page has opened, and the answers to its requests."""

    def __init__(self, source: Source | None, model: Any) -> None:
        # Uploads that were never shown are kept apart, so that bad ones push out no good one.
        self._unread: dict[str, Source] = {}
        self._uploads: dict[str, Source] = {}
        self._tables: dict[str, Table] = {}
        self._given, self._given_id = source, secrets.token_hex(8)
        self._first = self._first_view(model)
        # Simulations have a worker to themselves, so that nothing else waits behind one.
        self._simulator, self._assistant = Worker(), Worker()
        posts = {
            "upload": self.upload,
            "columns": self.columns,
            "view": self.view,
            "test": self.test,
            "figure": self.figure,
            "suggestions": self.suggestions,
            "history": self.history,
            "download": self.download,
        }
        self.app = Starlette(
            routes=[
                Route("/api/start", _answering(self.start)),
                *(Route(f"/api/{n}", _answering(a), methods=["POST"]) for n, a in posts.items()),
                Route("/", _static),
                Route("/{name}", _static),
            ]
        )

    def close(self) -> None:
        """End the workers."""
        self._simulator.close()
        self._assistant.close()

    async def start(self, request: Request) -> Any:
        self._simulator.start()
        self._assistant.start()
        return {
            "view": self._first,
            "samples": [
                {"id": name, "name": sample_title(name), "about": datasets.description(name)}
                for name in datasets.names()
            ],
            "displays": [
                {
                    "id": name,
                    "name": kind.label,
                    "shaded": "shading" in kind.options or "residuals" in kind.options,
                    "independences": INDEPENDENCES.get(name, []),
                }
                for name, kind in DISPLAY_KINDS.items()
            ],
            "shadings": list(SHADINGS.items()),
            "limits": {"upload": uploads.MAX_UPLOAD_BYTES, "history": MAX_HISTORY},
        }

    async def upload(self, request: Request) -> Any:
        """Keep a file's contents, or typed text if no name comes with it."""
        limit, advice = uploads.MAX_UPLOAD_BYTES, uploads.TOO_LARGE
        content = await limited_body(request, "bytes in an upload", limit, advice)
        if "name" in request.query_params:
            name = uploads.upload_name(request.query_params["name"])
            await run_in_threadpool(uploads.check_unpacked, content, name)
            source = FileSource(name, None, content)
        else:
            source = FileSource("Typed table", None, content.decode(errors="replace"))
        key = secrets.token_hex(8)
        _keep(self._unread, key, source, _UNREAD_KEPT)
        return {"source": key, **source.describe()}

    async def columns(self, request: Request) -> Any:
        asked = await _json(request)
        source = self._source(asked)
        if not isinstance(source, FileSource):
            raise InputError("only a file has columns to choose from")
        return await self._errand(request, replace(source, table=None).columns, reading_of(asked))

    async def view(self, request: Request) -> Any:
        asked = await _json(request)
        view = await self._view(request, asked)
        whole, _ = await self._whole(request, asked)
        answer = await run_in_threadpool(answers.at_once, view)
        if source := self._unread.pop(asked["source"], None):
            _keep(self._uploads, asked["source"], source, MAX_UPLOADS_KEPT)
        return answer | {
            "source": self._source(asked).describe(),
            "available": whole.variables,
        }

    async def test(self, request: Request) -> Any:
        view = await self._view(request, await _json(request))
        return await self._simulator.run(request.is_disconnected, answers.tested, view)

    async def figure(self, request: Request) -> Any:
        view = await self._view(request, await _json(request))
        return await self._simulator.run(request.is_disconnected, answers.final_figure, view)

    async def suggestions(self, request: Request) -> Any:
        asked = await _json(request)
        view, criterion = await self._view(request, asked), part(asked, "criterion", str, "bic")
        return await self._errand(request, answers.suggestions, view, criterion)

    async def history(self, request: Request) -> Any:
        asked = await _json(request)
        view, tests = await self._view(request, asked), part(asked, "tests", bool, False)
        worker = self._simulator if tests else self._assistant
        return await worker.run(request.is_disconnected, answers.history, view, tests)

    async def download(self, request: Request) -> Any:
        asked = await _json(request)
        view, format = await self._view(request, asked), part(asked, "format", str)
        check_choice("format", format, (*FORMATS, "csv", "html", "py"))
        if format == "py":
            return downloads.script(view, self._source(asked).lines(reading_of(asked)))
        if format == "csv":
            return await run_in_threadpool(downloads.fitted_table, view)
        if format == "html":
            return await self._errand(request, downloads.report, view)
        return await self._errand(request, downloads.figure_file, view, format)

    async def _errand(self, request: Request, job: Callable[..., Any], *arguments: Any) -> Any:
        return await self._assistant.run(request.is_disconnected, job, *arguments)

    def _first_view(self, model: Any) -> dict[str, Any] | None:
        """What the page opens with; a bad model is refused before the server starts."""
        if self._given is None or self._given.table is None:
            if model is not None:
                raise InputError("a model to start from needs a table")
            return None
        table = self._given.table
        view: dict[str, Any] = {"source": self._given_id}
        if model is None:
            return view
        model = as_model(model, table)
        named = [name for name in table.variables if name in model.variables]
        usual = first_variables(table)
        view |= {"model": str(model), "variables": usual if set(named) <= set(usual) else named}
        data = Arranged.of(table, view, _origin(view))
        fitted(data, model_of(view, data.table))
        return view

    def _source(self, asked: Any) -> Source:
        key = part(asked, "source", str)
        if key == self._given_id and self._given is not None:
            return self._given
        if key in self._unread:
            return self._unread[key]
        if key in self._uploads:
            return _keep(self._uploads, key, self._uploads[key], MAX_UPLOADS_KEPT)
        if key in datasets.names():
            return SampleSource(key, None)
        raise InputError("this table is not open; choose a sample or upload the file again")

    async def _whole(self, request: Request, asked: Any) -> tuple[Table, str]:
        """The table as read. A worker reads files, so that a bad one cannot end the server."""
        source, reading, origin = self._source(asked), reading_of(asked), _origin(asked)
        if origin in self._tables:
            table = self._tables[origin]
        elif isinstance(source, FileSource) and (reading or source.table is None):
            table = await self._errand(request, replace(source, table=None).read, reading)
        else:
            table = datasets.load(source.name) if source.table is None else source.table
        return _keep(self._tables, origin, table, _TABLES_KEPT), origin

    async def _view(self, request: Request, asked: Any) -> View:
        whole, origin = await self._whole(request, asked)
        name = self._source(asked).describe()["name"]

        def build() -> View:
            data = Arranged.of(whole, asked, origin)
            model, tried = model_of(asked, data.table), models_tried(asked, data)
            return View(name, data, model, Display.of(asked), tried)

        return await run_in_threadpool(build)


def _origin(asked: Any) -> str:
    return json.dumps([asked["source"], reading_of(asked)], sort_keys=True)


def _keep(kept: dict[str, Any], key: str, value: Any, most: int) -> Any:
    """Put a value last, and forget the one that has gone unused the longest."""
    kept.pop(key, None)
    kept[key] = value
    if len(kept) > most:
        del kept[next(iter(kept))]
    return value


async def _json(request: Request) -> Any:
    body = await limited_body(request, "bytes in a request", MAX_REQUEST_BYTES)
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise InputError("the request is not JSON") from None


def _answering(answer: Callable[[Request], Awaitable[Any]]) -> Callable[[Request], Any]:
    """Send bytes as a file, anything else as JSON, and an error as its message."""

    async def endpoint(request: Request) -> Response:
        status = 200
        try:
            result = await answer(request)
        except MultiwayError as error:
            result, status = {"error": str(error)}, 413 if isinstance(error, LimitError) else 400
        except MemoryError:
            result, status = {"error": "not enough memory; choose a smaller table or model"}, 413
        except ClientDisconnect:
            return Response(status_code=400)
        if isinstance(result, bytes):
            saved = {"Content-Disposition": "attachment"}
            return Response(result, headers=saved, media_type="application/octet-stream")
        return Response(json.dumps(result), status, media_type="application/json")

    return endpoint


async def _static(request: Request) -> Response:
    """Only the page's own files, by a list of their names."""
    file = _STATIC.get(request.path_params.get("name", "index.html"))
    if file is None:
        return Response("Not found", 404, media_type="text/plain")
    return Response(file.read_bytes(), media_type=_TYPES[file.suffix])
