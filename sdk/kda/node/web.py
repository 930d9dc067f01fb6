"""The HTTP routes."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import asdict
from importlib import resources
from typing import Any

import jinja2
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect

from kda import marks
from kda.errors import KdaError
from kda.node import drift
from kda.node.guard import Guard
from kda.node.intake import DiskFullError, FullError, Intake, TooLargeError
from kda.node.metrics import Counters
from kda.node.queue import Film
from kda.node.schemas import FILE_BODY, GRADE_ANSWERS, RESULT_ANSWERS
from kda.node.status import Health, Status

_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}
_STATUS_OF = {TooLargeError: 413, FullError: 503, DiskFullError: 507}


def make_app(
    intake: Intake, counters: Counters, health: Callable[[], Health], status: Callable[[], Status]
) -> FastAPI:
    """Build the application. It has no docs pages, since those load from the internet."""
    app = FastAPI(
        title="kda edge node",
        description="Kellgren-Lawrence grades for knee radiographs. For research only.",
        version=marks.software(),
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Guard, token=intake.settings.token())
    template = resources.files("kda.node").joinpath("status.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined)

    @app.post("/grade", openapi_extra=FILE_BODY, responses=GRADE_ANSWERS)
    async def grade(request: Request) -> Response:
        """Grade the file in the body. It is queued and delivered like any other film."""
        film = await _receive(intake, request)
        deadline = time.monotonic() + intake.settings.answer_seconds
        while (answer := await run_in_threadpool(intake.queue.answer, film.id)) == "queued":
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.02)
        return _answer(film.id, answer)

    @app.get("/results/{film}", responses=RESULT_ANSWERS)
    def result(film: str) -> Response:
        """The result for a film that `POST /grade` answered with 202."""
        return _answer(film, intake.queue.answer(film))

    @app.get("/health", response_model=Health, responses={503: {"model": Health}})
    def get_health() -> Response:
        """Whether the node can take and grade films."""
        found = health()
        return JSONResponse(asdict(found), 200 if found.ok else 503)

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Prometheus metrics."""
        return Response(counters.exposition(status()), media_type=CONTENT_TYPE_LATEST)

    @app.get("/status")
    def get_status() -> Status:
        """What the status page shows."""
        return status()

    @app.get("/", include_in_schema=False)
    def status_page() -> Response:
        return HTMLResponse(page.render(status=status(), limits=drift), headers=_PAGE_HEADERS)

    return app


async def _receive(intake: Intake, request: Request) -> Film:
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body: curl --data-binary @FILE.")
    try:
        with await run_in_threadpool(intake.begin, "http") as upload:
            upload.expect(int(request.headers.get("content-length", 0)))
            chunks = request.stream()
            while chunk := await asyncio.wait_for(anext(chunks), intake.settings.idle_seconds):
                await run_in_threadpool(upload.write, chunk)
            return await run_in_threadpool(upload.commit)
    except KdaError as error:
        headers = {"Retry-After": "30"} if isinstance(error, FullError) else None
        raise HTTPException(_STATUS_OF[type(error)], str(error), headers) from None
    except ClientDisconnect, TimeoutError:
        raise HTTPException(408, "The upload stopped before its end.") from None


def _answer(film: str, answer: dict[str, Any] | str) -> Response:
    if answer == "queued":
        return JSONResponse({"status": "queued"}, 202, {"Location": f"/results/{film}"})
    if answer == "ignored":
        raise HTTPException(422, "The input is one of kda's own results, and is never graded.")
    if answer == "unknown":
        raise HTTPException(404, "There is no such film, or its result has expired.")
    return Response(json.dumps(answer), media_type="application/json")
