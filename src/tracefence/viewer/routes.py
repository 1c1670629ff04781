"""Each address, and the page that answers it. All are GET, and none changes the log."""

import gc
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any
from urllib.parse import quote, urlencode

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from tracefence.errors import TracefenceError, TraceNotFound
from tracefence.log import Log
from tracefence.traces.trace import Trace
from tracefence.viewer import assets
from tracefence.viewer.language import preferred_language
from tracefence.viewer.listing import Listing
from tracefence.viewer.offline import offline_page
from tracefence.viewer.overview import Overview
from tracefence.viewer.rendering import compile_ahead, render, render_in_parts
from tracefence.viewer.run import Run

RUNS_TO_CHOOSE_FROM = 30
_TRACE_ID = re.compile(r"[0-9a-fA-F]{8}[0-9a-fA-F-]*")


def make_app(log: Log) -> Starlette:
    pages = _Pages(log)
    routes = {
        "/": pages.runs,
        "/runs/{trace_id}": pages.run,
        "/runs/{trace_id}/pane": pages.pane,
        "/runs/{trace_id}/export": pages.export,
        "/compare": pages.compare,
        "/overview": pages.overview,
        "/pulse": pages.pulse,
        "/static/{name}": _static,
    }
    return Starlette(
        routes=[Route(path, page) for path, page in routes.items()],
        exception_handlers=dict.fromkeys((TracefenceError, 404), pages.error),
    )


class _Pages:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._has_prices = False
        # Stepping through a long run must not read it again at each key. A trace is for one thread at a time.
        self._shown: Trace | None = None
        self._showing = threading.Lock()

    def runs(self, request: Request) -> Response:
        if _TRACE_ID.fullmatch(text := request.query_params.get("q", "").strip()):
            with suppress(TraceNotFound):
                return RedirectResponse(f"{request.scope['root_path']}/runs/{self._log.trace(text).trace_id}")
        listing = Listing(self._log, request.query_params, _language(request))
        if listing.log_is_empty:
            return self._page(request, "empty.html")
        priced = listing.is_scan or self._wants_prices(request)
        response = self._page(request, "runs.html", listing=listing, priced=priced)
        response.background = BackgroundTask(_after_list, _language(request))
        return response

    def run(self, request: Request) -> Response:
        trace, asked = self._log.trace(request.path_params["trace_id"]), request.query_params
        with self._showing:
            self._shown = trace
            run = Run(self._log, trace, _language(request), asked.get("step"), wrappers="wrappers" in asked)
            priced = self._wants_prices(request)
            return self._page(request, "run.html", run=run, priced=priced, expected=asked.get("why"))

    def pane(self, request: Request) -> Response:
        trace_id, step = request.path_params["trace_id"], request.query_params.get("step", "1")
        with self._showing:
            trace = self._shown
            if trace is None or trace.trace_id != trace_id or trace.span(step) is None:
                trace = self._shown = self._log.trace(trace_id)
            return self._page(request, "pane.html", trace=trace, span=trace.step(step))

    def export(self, request: Request) -> Response:
        trace = self._log.trace(request.path_params["trace_id"])
        headers = {"content-disposition": f'attachment; filename="run-{quote(trace.trace_id[:8])}.html"'}
        return Response(offline_page(self._log, trace, _language(request)), 200, headers, "text/html")

    def compare(self, request: Request) -> Response:
        traces = [self._log.trace(name) for name in request.query_params.getlist("run")[:2] if name.strip()]
        if len(traces) < 2:
            recent = list(self._log.traces(limit=RUNS_TO_CHOOSE_FROM))
            return self._page(request, "choose.html", chosen=traces[0] if traces else None, recent=recent)
        comparison, priced = self._log.diff(*traces), self._wants_prices(request)
        return self._page(request, "compare.html", comparison=comparison, priced=priced)

    def overview(self, request: Request) -> Response:
        overview = Overview(self._log, request.query_params.get("since"))
        return self._page(request, "overview.html" if overview.size["traces"] else "empty.html", o=overview)

    def pulse(self, request: Request) -> Response:
        """Changes when the log does, and costs less than a page."""
        size = self._log.size()
        return PlainTextResponse(f"{size['traces']} {size['bytes_uncompressed']} {size['last_time']}")

    def error(self, request: Request, error: Exception) -> Response:
        status = 404 if isinstance(error, TraceNotFound | HTTPException) else 400
        message = "" if isinstance(error, HTTPException) else str(error)
        response = self._page(request, "error.html", message=message, status=status)
        response.status_code = status
        return response

    def _wants_prices(self, request: Request) -> bool:
        """Prices are slow to load, so until they are in, a page comes without and then asks again."""
        self._has_prices |= "x-refresh" in request.headers
        return self._has_prices

    def _page(self, request: Request, template: str, **context: Any) -> Response:
        language = _language(request)
        home: str = request.scope["root_path"]
        path: str = request.scope["path"].removeprefix(home)
        asked = {name: value for name, value in request.query_params.items() if name != "token"}

        def here(**changes: str | None) -> str:
            query = urlencode({name: value for name, value in (asked | changes).items() if value})
            return home + path + (f"?{query}" if query else "")

        context |= {"log": self._log, "asked": asked, "here": here, "home": home, "path": path}
        parts = render_in_parts(template, language, theme=request.cookies.get("tracefence_theme"), **context)
        first = next(parts)  # an error up to here still gets a page and a status of its own
        return StreamingResponse(chain([first], _until_error(parts, language)), media_type="text/html")


def _after_list(language: str) -> None:
    gc.collect()  # traces are cyclic, and would pile up by the page
    compile_ahead(language, "run_body.html", "tree.html", "pane.html", "values.html")  # a run is opened next


def _until_error(parts: Iterator[str], language: str) -> Iterator[str]:
    try:
        yield from parts
    except TracefenceError as error:
        yield render("broken_off.html", language, message=str(error))


def _language(request: Request) -> str:
    chosen = request.cookies.get("tracefence_language")
    return preferred_language(chosen or request.headers.get("accept-language", ""))


def _static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in assets.TYPES:
        raise HTTPException(404)
    forever = {"cache-control": "private, max-age=31536000, immutable"}  # its address has its hash
    return Response(assets.text_of(name), 200, forever, assets.TYPES[name])
