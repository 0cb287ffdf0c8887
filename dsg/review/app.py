"""The page's addresses. None of them names a file: interviews are asked for by id."""

import logging
from pathlib import Path
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from datasets_dsg.languages.wording import LANGUAGES, wording
from modeling_dsg.errors import DsgError

from ..report.corrections import Name
from . import pages
from .decisions import Decision, Refused, changes_speakers
from .labels import TABLES, all_labels, tables
from .queue import TABS, Filters, Search, by_need, is_finished
from .sound import clip
from .uploads import Answer, Uploads
from .workspace import Workspace

# A quotation may be a whole long turn.
_MESSAGE_BYTES = 16 * 2**20
logger = logging.getLogger(__name__)


class _Interview(BaseModel):
    id: str
    turn: int = 0


class _Stretch(BaseModel, allow_inf_nan=False):
    start: float
    end: float


class _NewName(BaseModel):
    name: Name


class _File(BaseModel):
    name: str
    size: int = 0


class Site:
    """Starlette runs each method that is not `async` in a thread."""

    def __init__(self, workspace: Workspace, uploads: Uploads, reviewer: str) -> None:
        self.workspace, self.uploads, self.reviewer = workspace, uploads, reviewer
        self.search = Search(workspace.path)

    def viewer(self, request: Request) -> pages.Viewer:
        """The name that was typed since the start outranks the command's, and that outranks a remembered one."""
        typed, remembered = (unquote(request.cookies.get(name, "")) for name in ("reviewer", "dsg_reviewer"))
        language = request.cookies.get("dsg_language", "")
        return pages.Viewer(typed or self.reviewer or remembered, language if language in LANGUAGES else "")

    def queue(self, request: Request) -> Response:
        return HTMLResponse(pages.queue_page(self.workspace, self.search, _filters(request), self.viewer(request)))

    def next(self, request: Request) -> Response:
        filters = _filters(request)
        rows = by_need(self.search.rows(self.workspace.entries(), filters))
        waiting = [row.entry.id for row in rows if TABS[filters.show](row.entry) and not is_finished(row.entry)]
        address = pages.address("interview", filters, id=waiting[0]) if waiting else pages.address("./", filters)
        return RedirectResponse(address, 303)

    def interview(self, request: Request) -> Response:
        page = pages.interview_page(self.workspace, _asked(request).id, _filters(request), self.viewer(request))
        return HTMLResponse(page)

    def person(self, request: Request) -> Response:
        return HTMLResponse(pages.person_page(self.workspace, _asked(request).id, self.viewer(request)))

    async def correct(self, request: Request) -> Response:
        decision = Decision.model_validate_json(await _message(request))
        return await run_in_threadpool(self._decide, _asked(request).id, decision)

    async def rename(self, request: Request) -> Response:
        name = _NewName.model_validate_json(await _message(request)).name
        await run_in_threadpool(self.workspace.rename, self._at_rest(_asked(request).id), self._at_rest(name))
        self.uploads.dismiss_finished(_asked(request).id)
        return Response(status_code=204)

    def remove(self, request: Request) -> Response:
        self.workspace.remove(self._at_rest(_asked(request).id))
        self.uploads.dismiss_finished(_asked(request).id)
        return Response(status_code=204)

    def sound(self, request: Request) -> Response:
        asked = _asked(request)
        turns, recording = self.workspace.review(asked.id).passages, self.workspace.recording(asked.id)
        if not (recording and 1 <= asked.turn <= len(turns) and (start := turns[asked.turn - 1].start) is not None):
            raise Refused("no_sound", 404)
        # Some transcripts say only when each turn begins.
        end = turns[asked.turn - 1].end or next((turn.start for turn in turns[asked.turn :] if turn.start), None)
        return Response(clip(recording, start, end), media_type="audio/wav")

    def labels(self, request: Request) -> Response:
        return HTMLResponse(pages.labels_page(self.workspace, self.viewer(request)))

    def export(self, request: Request) -> Response:
        if not (table := tables(all_labels(self.workspace.reviews())).get(Path(request.url.path).name)):
            raise Refused("not_found", 404)
        return Response(table, media_type="text/csv", headers={"Content-Disposition": "attachment"})

    def upload_list(self, request: Request) -> Response:
        return HTMLResponse(pages.uploads_page(self.workspace, self.uploads.newest_first(), self.viewer(request)))

    def check_upload(self, request: Request) -> Response:
        file = _File.model_validate(dict(request.query_params))
        self.uploads.check(file.name, file.size)
        return Response(status_code=204)

    async def receive_upload(self, request: Request) -> Response:
        self.check_upload(request)
        upload = self.uploads.reserve(request.query_params["name"])
        try:
            with upload.path.open("wb") as file:
                async for chunk in request.stream():
                    self.uploads.check(upload.path.name, file.tell() + len(chunk))
                    file.write(chunk)
        except BaseException:
            self.uploads.discard(upload)
            raise
        self.uploads.start(upload)
        return Response(status_code=202)

    async def answer_upload(self, request: Request) -> Response:
        answer = Answer.model_validate_json(await _message(request))
        await run_in_threadpool(self.uploads.answer, request.path_params["token"], answer)
        return Response(status_code=202)

    def upload_sound(self, request: Request) -> Response:
        upload = self.uploads.at(request.path_params["token"], "asking")
        asked = _Stretch.model_validate(dict(request.query_params))
        return Response(clip(upload.path, asked.start, asked.end), media_type="audio/wav")

    def dismiss_upload(self, request: Request) -> Response:
        self.uploads.dismiss(request.path_params["token"])
        return Response(status_code=204)

    def styles(self, request: Request) -> Response:
        return Response(pages.report_styles(), media_type="text/css")

    def problem(self, request: Request, error: Exception) -> Response:
        """A page where a browser has navigated, and otherwise the sentence alone."""
        viewer = self.viewer(request)
        # Scripts say which language their screen has.
        language = request.headers.get("x-language", "")
        language = language if language in LANGUAGES else viewer.language_for(self.workspace.languages)
        problems = wording(language, "review")["problems"]
        match error:
            case Refused():
                message, status = problems[error.reason].format(**error.details), error.status
            case DsgError() | OSError():
                logger.warning("%s", error)
                message, status = problems["files"], 500
            case HTTPException():
                message, status = problems["not_found"], error.status_code
            case _:
                message, status = problems["invalid"], 422
        if "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(pages.problem_page(message, language, viewer), status)
        return PlainTextResponse(message, status)

    def _decide(self, interview_id: str, decision: Decision) -> Response:
        review = self.workspace.review(interview_id)
        if not changes_speakers(decision, review):
            self.workspace.decide(interview_id, decision)
            return Response(status_code=204)
        if not self.workspace.can_correct_speakers(review.report):
            raise Refused("no_sound", 404)
        self.workspace.decide(self._at_rest(interview_id), decision)
        self.uploads.read_again(interview_id)
        return Response(status_code=202)

    def _at_rest(self, name: str) -> str:
        if self.uploads.is_working_on(name):
            raise Refused("being_assessed", name=name)
        return name


def _asked(request: Request) -> _Interview:
    return _Interview.model_validate(dict(request.query_params))


def _filters(request: Request) -> Filters:
    return Filters.model_validate(dict(request.query_params))


async def _message(request: Request) -> bytes:
    if int(request.headers.get("content-length", _MESSAGE_BYTES + 1)) > _MESSAGE_BYTES:
        raise Refused("invalid", 413)
    return await request.body()


def create_app(workspace: Workspace, uploads: Uploads, reviewer: str = "") -> Starlette:
    site = Site(workspace, uploads, reviewer)
    routes = [
        Route("/", site.queue),
        Route("/next", site.next),
        Route("/interview", site.interview),
        Route("/interview", site.rename, methods=["PATCH"]),
        Route("/interview", site.remove, methods=["DELETE"]),
        Route("/person", site.person),
        Route("/corrections", site.correct, methods=["POST"]),
        Route("/sound", site.sound),
        Route("/labels", site.labels),
        *(Route(f"/{name}", site.export) for name in TABLES),
        Route("/uploads", site.upload_list),
        Route("/uploads", site.receive_upload, methods=["PUT"]),
        Route("/uploads/check", site.check_upload),
        Route("/uploads/{token}/sound", site.upload_sound),
        Route("/uploads/{token}", site.answer_upload, methods=["POST"]),
        Route("/uploads/{token}", site.dismiss_upload, methods=["DELETE"]),
        Route("/report.css", site.styles),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
    expected = (Refused, DsgError, OSError, HTTPException, ValidationError, ClientDisconnect)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(expected, site.problem))
