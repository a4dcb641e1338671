"""What a page can do. An action takes effect once, and only on the run as that page showed it.

Whatever lasts is detached, so it outlives the server.
"""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from foundry.api.engine import Foundry
from foundry.api.planning import Choices
from foundry.config import DEFAULT_PIPELINE
from foundry.config.request import MAX_REQUEST_BYTES
from foundry.errors import FoundryError, UsageError, describe
from foundry.projections.trace import trace_of
from foundry.system.threads import in_thread
from foundry.views.text import plain
from foundry.web.runs import revision_of

_REMEMBERED = 1000
_CODE_QUOTED = 200


class LineComment(Struct):
    """A comment on a `removed` line has the line's number in the base."""

    path: str
    line: int
    text: str
    code: str = ""
    removed: bool = False


class Form(Struct):
    """`key` is the same for each sending of one form. The page showed `revision` and `commit`."""

    key: Annotated[str, Meta(min_length=1)]
    run: str = ""
    revision: int = 0
    commit: str = ""
    text: str = ""
    comments: list[LineComment] = []
    question: str = ""
    option: str = ""
    approve: bool = False
    pipeline: str = DEFAULT_PIPELINE
    harness: str | None = None
    model: str | None = None
    best_of: int | None = None
    budget_tokens: int | None = None
    budget_usd: float | None = None
    pr: bool = False

    def choices(self) -> Choices:
        return Choices(
            pipeline=self.pipeline,
            harness=self.harness,
            model=self.model,
            best_of=self.best_of,
            budget_tokens=self.budget_tokens,
            budget_usd=self.budget_usd,
            pr=self.pr,
        )


def follow_up(form: Form) -> str:
    """Its first line is the commit's subject, unless the builder gives one."""
    comments = [each for each in form.comments if each.text.strip()]
    parts = [form.text.strip() or "Address the comments on the diff" * bool(comments)]
    for each in comments:
        place = f"{each.path}, line {each.line}" + " of the base, which the change removes" * each.removed
        parts.append(f"On {place}:\n> {each.code.strip()[:_CODE_QUOTED]}\n{each.text.strip()}")
    return "\n\n".join(filter(None, parts))


def _resume(foundry: Foundry, form: Form, text: str = "") -> None:
    foundry.prepare_resume(
        form.run, text, budget_tokens=form.budget_tokens, budget_usd=form.budget_usd
    ).detach()


def _follow_up(foundry: Foundry, form: Form) -> None:
    if not (text := follow_up(form)):
        raise UsageError("Say what should change, or comment on a line of the diff.")
    _resume(foundry, form, text)


def _answer(foundry: Foundry, form: Form) -> None:
    text = "\n\n".join(filter(None, (form.option, form.text.strip())))
    foundry.answer(form.run, approve=form.approve, text=text, question=form.question)


_Action = Callable[[Foundry, Form], object]
_ON_A_REVISION: dict[str, _Action] = {
    "resume": _resume,
    "follow-up": _follow_up,
    "kill": lambda foundry, form: foundry.kill(form.run),
    "merge": lambda foundry, form: foundry.prepare_merge(form.run, commit=form.commit).detach(),
    "repair": lambda foundry, form: foundry.prepare_repair(form.run).detach(),
    "discard": lambda foundry, form: foundry.prepare_discard(form.run).detach(),
    "publish": lambda foundry, form: foundry.publish(form.run),
}
_ACTIONS: dict[str, _Action] = _ON_A_REVISION | {
    # A question has an id of its own.
    "answer": _answer,
    "start": lambda foundry, form: foundry.prepare(form.text, **form.choices()).detach(),
    "queue": lambda foundry, form: foundry.queue([form.text], **form.choices()),
    "restart-queue": lambda foundry, _: foundry.restart_queue(),
}


class Actions:
    def __init__(self, foundry: Foundry) -> None:
        self._foundry = foundry
        self._locks = defaultdict[str, threading.Lock](threading.Lock)
        self._done: dict[bytes, str | None] = {}

    async def take(self, request: Request) -> Response:
        name, body = request.path_params["action"], b""
        async for chunk in request.stream():
            if len(body := body + chunk) > 2 * MAX_REQUEST_BYTES:
                return JSONResponse({"error": "That is too much text. Commit it, and name its path."}, 413)
        try:
            action, form = _ACTIONS[name], msgspec.json.decode(body, type=Form, strict=False)
        except KeyError:
            return JSONResponse({"error": "There is no such action. Reload the page."}, 404)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return JSONResponse({"error": f"The form cannot be read: {error}"}, 400)
        sending, lock = hashlib.sha256(name.encode() + body).digest(), self._locks[form.run]

        def once() -> str | None:
            with lock:
                if sending not in self._done:
                    if name in _ON_A_REVISION:
                        self._require_as_shown(form)
                    result = action(self._foundry, form)
                    self._done[sending] = result if name == "start" and isinstance(result, str) else None
                return self._done[sending]

        try:
            started = await in_thread(once)
        except (FoundryError, OSError) as error:
            return JSONResponse({"error": plain(describe(error))}, 409)
        for old in list(self._done)[:-_REMEMBERED]:
            del self._done[old]
        return JSONResponse({"started": started})

    def _require_as_shown(self, form: Form) -> None:
        if revision_of(trace_of(self._foundry.events(form.run), "outline")) != form.revision:
            raise UsageError(
                "The run has changed since this page showed it, so nothing was done. Look at it again."
            )
