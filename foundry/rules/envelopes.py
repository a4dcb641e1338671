"""Finds and parses the JSON object that ends an agent's reply.

One pass finds where objects begin and end, broken ones too. The last that looks like an envelope is the
only one parsed. In doubt a text counts as a broken envelope: that costs a retry, whereas passing over it
could accept a draft that the agent took back.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from foundry.config.phase_results import envelope_type
from foundry.errors import FoundryError
from foundry.events.spec import Agent
from foundry.text import shortened

NO_ENVELOPE = 'The reply has no envelope: a JSON object with "status" and "summary".'
SUBJECT_LENGTH = 72
BODY_LENGTH = 4000
# Quantifiers are possessive, and a key holds no brace, so that no stretch of text is read twice.
_QUOTE = r"""\\?["'\u201c\u201d]"""
_FIRST_KEY = rf'(?:"[^"{{}}\n]*+"|(?:{_QUOTE})?\w++(?:{_QUOTE})?)\s*+:|"(?:status|summary)"|/[/*]'
_OPENING = re.compile(
    rf"\{{\s*+(?:{_FIRST_KEY})"
    r'|\{\s*+"\w*+"?\s*+\Z|^\{\s*+\Z'  # Cut off before the first colon.
    r'|(?P<adrift>(?:^|,)[ \t]*+"status"\s*+:)',  # An envelope that lost its opening brace.
    re.MULTILINE,
)
_ENVELOPE_KEY = re.compile(
    rf'\b(?:status|summary|approved)(?:{_QUOTE})?\s*+:|\{{\s*+"(?:status|summary)"', re.IGNORECASE
)
_TOKEN = re.compile(
    r'(?P<value>"(?:[^"\\\n]|\\.)*+"|[-+.\deE]++|true|false|null)|(?P<mark>[{}\[\]:,])'
    r'|(?P<fence>```)|"(?:[^"\\\n]|\\.)*+|\w++|\S'
)
_CONTINUATION = re.compile(r'\s*+[,"\]}]')


class EnvelopeFault(FoundryError):
    """The reply has no usable envelope. The message is for the agent, and names the fault."""


class _Span(NamedTuple):
    start: int
    end: int
    closed: bool


def parse_envelope(reply: str, agent: Agent, commit_message: str = "") -> dict[str, Any]:
    """The envelope with its defaults filled in, holding only what the log can store.

    It keeps an earlier `commit_message`, unless it gives a new one.
    """
    document = _load(_last_envelope(reply))
    try:
        envelope: dict[str, Any] = msgspec.to_builtins(msgspec.convert(document, envelope_type(agent)))
    except msgspec.ValidationError as error:
        hint = ' (it must be "success" or "fail")' if str(error).endswith("`$.status`") else ""
        raise EnvelopeFault(f"The envelope is not valid: {str(error)[:300]}{hint}.") from None
    if not envelope["summary"].strip():
        raise EnvelopeFault("The envelope is not valid: `summary` is empty.")
    if "commit_message" in envelope.keys() - agent.fields.keys() and not envelope["commit_message"].strip():
        envelope["commit_message"] = commit_message or _as_commit_message(envelope["summary"])
    return envelope


def _as_commit_message(summary: str) -> str:
    summary = summary.strip()
    subject = summary.partition("\n")[0]
    if len(subject) > SUBJECT_LENGTH:
        subject = subject[: SUBJECT_LENGTH + 1].rsplit(" ", 1)[0][:SUBJECT_LENGTH]
    body = shortened(summary[len(subject) :].strip(), BODY_LENGTH, " [{} characters omitted] ".format)
    return f"{subject.rstrip()}\n\n{body}".rstrip()


def _last_envelope(reply: str) -> str:
    last = None
    for span in _objects(reply):
        if last and not last.closed and last.end == span.start and _CONTINUATION.match(reply, span.end):
            last = last._replace(end=span.end)  # A part of the broken envelope, not a new one.
        elif _ENVELOPE_KEY.search(reply, span.start, span.end) or _is_cut_off(reply, span):
            last = span
    if last is None:
        raise EnvelopeFault(NO_ENVELOPE)
    return reply[last.start : last.end]


def _is_cut_off(reply: str, span: _Span) -> bool:
    """An object that runs to the end of the reply may have been about to give its status."""
    return not span.closed and span.end == len(reply)


def _objects(reply: str) -> Iterator[_Span]:
    position = 0
    while opening := _OPENING.search(reply, position):
        span = _Span(*opening.span(), closed=True) if opening["adrift"] else _measure(reply, opening.start())
        yield span
        position = span.end


def _measure(reply: str, start: int) -> _Span:
    """Follows an object to its closing bracket or, once it is plainly broken, to where another may begin."""
    brackets: list[str] = []
    previous, broken = ":", False
    keyed, searched = False, start
    for token in _TOKEN.finditer(reply, start):
        text, at = token[0], token.start()
        if token["fence"] and reply[at - 1] == "\n":
            return _Span(start, at, closed=False)
        if text == "{":
            broken |= not (previous in (":", "[") or (previous == "," and brackets[-1] == "["))
            if broken:
                keyed, searched = keyed or bool(_ENVELOPE_KEY.search(reply, searched, at)), at
                if (reply[at - 1] == "\n" or not keyed) and _OPENING.match(reply, at):
                    return _Span(start, at, closed=False)
        if text in ("{", "["):
            brackets.append(text)
        elif text in ("}", "]"):
            brackets.pop()
            if not brackets:
                return _Span(start, token.end(), closed=True)
        previous, broken = text, broken or not (token["value"] or token["mark"])
    return _Span(start, len(reply), closed=False)


def _load(text: str) -> Any:
    if not text.startswith("{"):
        raise EnvelopeFault('The envelope is not valid JSON: "status" stands outside any object.')
    try:
        # Agents write null for "does not apply", so it counts as left out.
        document = json.loads(
            text, object_hook=lambda fields: {k: v for k, v in fields.items() if v is not None}
        )
        return json.loads(json.dumps(document, ensure_ascii=False, allow_nan=False).encode(errors="replace"))
    except json.JSONDecodeError as error:
        raise EnvelopeFault(f"The envelope is not valid JSON: {_syntax_fault(error)}.") from None
    except ValueError:
        raise EnvelopeFault("The envelope holds NaN, Infinity or a number that is too large.") from None
    except RecursionError:
        raise EnvelopeFault("The envelope is nested too deeply.") from None


def _syntax_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not after or error.msg.startswith("Unterminated"):
        return "it is cut off before its closing brace"
    # Python names a trailing comma only from 3.13 on.
    trailing = "trailing comma" in error.msg or (before.endswith(",") and after[0] in "]}")
    problem = "a trailing comma" if trailing else error.msg.removesuffix(" at")
    return f"{problem} at line {error.lineno}, column {error.colno}, near {before[-30:] + after[:30]!r}"
