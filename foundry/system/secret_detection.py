"""Telling secrets from ordinary settings, in the environment and in the user's private files.

A value is secret if its name says so, or if it is a credential in a URL or a connection string. In a
private file any value also counts that does not read as words, numbers or a path. That is enough to mask
it. How sure the guess is, and so whether it may stop a commit, is left to `secret_confidence`.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

MIN_NAMED_LENGTH = 6
MIN_UNNAMED_LENGTH = 10
# A larger file, unless it is a .env, is mostly data. So only its lines with one of the `HINTS` are read.
SMALL_FILE_BYTES = 64_000
MAX_HINTED_LINES = 1000
# Every secret costs a pass over all output, so a copied folder of dependencies is not read to its end.
MAX_FILES_PER_FOLDER = 50
MAX_LARGE_BYTES_PER_FOLDER = 4_000_000
MAX_SECRETS_PER_LARGE_FILE = 500

# Hiding these would hide the same words in ordinary text, and protect nothing.
STOCK_VALUES = re.compile(
    "(?i:change[-_]?(me|it|this)|default|development|disabled|enabled|example|localhost|password|postgres"
    r"|production|required|secret|testing|placeholder|x+|your([-_ ][a-z]+)+|([a-z]+[-_ ])+here)"
    r"|<[\w -]+>|\$\{\w+\}|\$[A-Z_]+"
)
SECRET_NAME = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|ACCOUNT|PRIVATE)_?KEY|TOKEN(_|$)|WEBHOOK"
    r"|(^|_)(KEY|PASS|PWD?|PAT|P?SK|JWT|SIG|BEARER|AUTH|AUTHORIZATION|COOKIE|SALT)$"
)
HINTS = (
    b"secret",
    b"pass",
    b"credential",
    b"key",
    b"token",
    b"webhook",
    b"pw",
    b"_sk",
    b"jwt",
    b"auth",
    b"://",
)
NAME_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|SOCK|NAME|TYPE|HEADER|HELPER|STORE|BACKEND|TTL|LIMIT)$")
NAME_OF_A_NAME = re.compile(r"(^|_)(USER|USERNAME|NAME|DB|DATABASE|PROJECT|HOST)$")
PRIVATE_FILE = re.compile(
    r"\.env(rc|[._-].*)?|.*\.(env|pem|key|tfvars)|\.(dev\.vars|npmrc|pypirc|netrc|secrets)"
    r"|(secrets|credentials|local\.settings)\.(json|toml|ya?ml)"
)
TEMPLATE_FILE = re.compile(r"(^|[._-])(example|sample|template|tmpl|dist|defaults)($|[._-])", re.IGNORECASE)
URL_CREDENTIALS = re.compile(r"://([^\s:/@]*)(?::([^\s/]*))?@")
# The value is only looked ahead at, since it may hold further parameters.
PARAMETER = re.compile(r"""(?<![\w.-])([\w.-]++)=(?=("[^"]*"|'[^']*'|\{[^}]*\}|[^;"'\n]+))""")
PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!-))*+)-----END")
ASSIGNMENT = re.compile(
    r"""^[ \t\#]*(?:export[ \t]+)?["']?(?P<name>[\w./@:-]+?)["']?[ \t]*(?:=(?!=|$)|:[ \t]|:(?="))[ \t]*
    (?:"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>[^']*)'|(?P<bare>[^\n]*))""",
    re.MULTILINE | re.VERBOSE,
)
PUNCTUATION = re.compile(r"""[\s_.,:;/\\@~=?&*$<>(){}\[\]"'-]+""")
WORD_OR_NUMBER = re.compile(
    r"(?:[a-z]{1,14}|[A-Z]{1,14}|[a-z]{0,14}(?:[A-Z][a-z]{2,13})+)\d{0,2}|\d{0,10}|.{,4}"
)


class Secret(NamedTuple):
    """`name` is that of the setting that holds `value`, and `why` is what marks it as secret."""

    value: str
    name: str
    why: Literal["name", "password", "user", "private key", "shape"]


def in_environment(environ: Mapping[str, str]) -> Iterator[Secret]:
    return _in_settings([(name, value) for name, value in environ.items() if name != "PWD"], private=False)


def in_git_settings(settings: Iterable[tuple[str, str]]) -> Iterator[Secret]:
    """A token can be in a remote's URL, in the name of a `url.*.insteadOf`, or in a header."""
    for name, value in settings:
        yield from _in_urls("a URL in git's configuration", f"{name} {value}")
        if name.endswith(".extraheader"):
            header, _, content = value.partition(":")
            yield from _declared(header, content.strip())


def in_files(paths: Iterable[Path]) -> Iterator[Secret]:
    for path in paths:
        room = MAX_LARGE_BYTES_PER_FOLDER
        for file in _files_at(path):
            data = _read(file, max(room, SMALL_FILE_BYTES))
            text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            yield from _private_keys(file.name, text)
            if len(data) <= SMALL_FILE_BYTES:
                yield from _in_document(file.name.removesuffix(".txt"), text)
                continue
            room -= len(data)
            lines = text if file.name.startswith(".env") else _hinted_lines(data)
            found = _in_settings(list(_line_values("", lines)), private=file.name.startswith(".env"))
            yield from islice(dict.fromkeys(found), MAX_SECRETS_PER_LARGE_FILE)


def is_private_file(name: str) -> bool:
    """Whether an untracked file of this name is where people keep secrets."""
    return bool(PRIVATE_FILE.fullmatch(name)) and not TEMPLATE_FILE.search(name)


def is_secret_name(name: str) -> bool:
    words = in_capitals(name)
    return bool(SECRET_NAME.search(words)) and not NAME_ABOUT_A_SECRET.search(words)


def in_capitals(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()


def reads_as_words(value: str) -> bool:
    return all(WORD_OR_NUMBER.fullmatch(piece) for piece in PUNCTUATION.split(value))


def _files_at(path: Path) -> list[Path]:
    files = [path]
    for folder, _, names in os.walk(path):
        files += (Path(folder, name) for name in sorted(names))
        if len(files) > MAX_FILES_PER_FOLDER:
            break
    return files[: MAX_FILES_PER_FOLDER + 1]


def _read(file: Path, limit: int) -> bytes:
    """Empty for anything but a text file."""
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as content:
            start = content.read(SMALL_FILE_BYTES)
            return b"" if b"\0" in start else start + content.read(limit - len(start))
    except OSError:
        return b""  # What we cannot read, the run's commands cannot print.


def _hinted_lines(data: bytes) -> str:
    """Each member of a JSON object counts as a line, since a whole document may be on one."""
    data = data.replace(b',"', b'\n"').replace(b', "', b'\n"').replace(b'{"', b'\n"')
    lowered = data.lower()
    spans = {span for hint in HINTS for span in islice(_lines_with(lowered, hint), MAX_HINTED_LINES)}
    lines = (data[start:end] for start, end in sorted(spans) if end - start < SMALL_FILE_BYTES)
    return b"\n".join(lines).decode("utf-8-sig", "replace")


def _lines_with(data: bytes, hint: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while (at := data.find(hint, end)) >= 0:
        end = data.find(b"\n", at) % (len(data) + 1)
        yield data.rfind(b"\n", 0, at) + 1, end


def _in_document(name: str, text: str) -> Iterator[Secret]:
    try:
        settings = list(_json_values(name, json.loads(text)))
    except (ValueError, RecursionError):
        settings = list(_line_values(name, text))
    return _in_settings(settings, private=True)


def _in_settings(settings: list[tuple[str, str]], *, private: bool) -> Iterator[Secret]:
    found = [secret for name, value in settings for secret in _declared(name, value)]
    # A password that is also the name of the user or the database is only a stand-in for one.
    suspects = {secret.value for secret in found}
    names = {
        value for name, value in settings if value in suspects and NAME_OF_A_NAME.search(in_capitals(name))
    }
    for secret in found:
        yield Secret(secret.value, "", "shape") if secret.value in names else secret
    for name, value in settings if private else ():
        yield from (Secret(word, name, "shape") for word in value.split() if _is_opaque(word))


def _json_values(name: str, node: object) -> Iterator[tuple[str, str]]:
    match node:
        case dict():
            for key, item in node.items():
                yield from _json_values(key, item)
        case list():
            for item in node:
                yield from _json_values(name, item)
        case str() | int():
            yield name, str(node)


def _line_values(name: str, text: str) -> Iterator[tuple[str, str]]:
    """The names and values in dotenv, INI, TOML or YAML, and then whatever is not an assignment."""
    for match in ASSIGNMENT.finditer(text):
        if quoted := match["double"]:
            yield match["name"], quoted
            yield match["name"], re.sub(r"\\(.)", r"\1", re.sub(r"\\[nr]", "\n", quoted))
        else:
            yield match["name"], match["single"] or re.sub(r"\s#.*", "", match["bare"] or "").strip()
    words = ASSIGNMENT.sub("", text).split()
    # A file of one word is named by the file. Otherwise the word before may be its name, as in .netrc.
    for before, word in zip([name if len(words) == 1 else "", *words], words, strict=False):
        yield before if len(words) == 1 or before == "password" else "", word.strip("\"',;")


def _declared(name: str, value: str) -> Iterator[Secret]:
    """What the name, or a place in a URL or a connection string, marks as secret."""
    if len(value) < MIN_NAMED_LENGTH:
        return
    if is_secret_name(name) and not _is_location(value):
        # Line by line, since line ends and indentation change when a key is printed.
        lines = [line.strip() for line in value.splitlines() if not line.startswith("-----")]
        if value.startswith("{"):
            yield from _in_document("", value)
        elif value.lower().startswith(("bearer ", "basic ")):
            yield from _worth_hiding(Secret(word, name, "name") for word in value.split()[1:])
        is_one_value = len(lines) == 1 and not value.startswith("{")
        yield from _worth_hiding(Secret(line, name, "name" if is_one_value else "shape") for line in lines)
    yield from _private_keys(name, value)
    yield from _in_urls(name, value)


def _in_urls(name: str, text: str) -> Iterator[Secret]:
    found = []
    for user, password in URL_CREDENTIALS.findall(text):
        is_a_name = password == user or text.endswith(f"/{password}")
        found += [
            Secret(each, name, "shape" if is_a_name else "password") for each in (password, unquote(password))
        ]
        if _is_opaque(user):
            found.append(Secret(user, name, "user" if password in ("", "x-oauth-basic") else "shape"))
    for key, given in PARAMETER.findall(text):
        if len(given) >= MIN_NAMED_LENGTH and is_secret_name(key):
            values = (value for value in _readings(given, text) if not _is_location(value))
            found += [Secret(value, f"{key} in {name}" if name else key, "name") for value in values]
    return _worth_hiding(found)


def _readings(given: str, text: str) -> set[str]:
    """Where a parameter's value ends depends on the format, which `text` only hints at."""
    if given[0] in "\"'{":
        return {given[1:-1]}
    if "://" in text and ";" not in text:
        given = re.split(r"[\s&#]", given)[0]
        return {given, unquote(given)}
    return {given.strip() if ";" in text else given.split(" ")[0], re.split(r"[\s&,]", given)[0]}


def _private_keys(name: str, text: str) -> Iterator[Secret]:
    for body in PRIVATE_KEY.findall(text):
        lines = re.findall(r"[A-Za-z0-9+/]{16,}=*", re.sub(r"\\[nr]", "\n", body))
        # The first of several lines is a header, which other keys of the kind have too.
        yield from (Secret(line, name, "private key") for line in lines[len(lines) > 1 :])


def _worth_hiding(found: Iterable[Secret]) -> Iterator[Secret]:
    return (s for s in found if len(s.value) >= MIN_NAMED_LENGTH and not STOCK_VALUES.fullmatch(s.value))


def _is_location(value: str) -> bool:
    # A key in base64 can start with a slash too.
    looks_so = value.startswith(("/", "~/", "./", "http://", "https://"))
    return looks_so and ((reads_as_words(value) and "@" not in value) or os.path.lexists(value))


def _is_opaque(word: str) -> bool:
    return len(word) >= MIN_UNNAMED_LENGTH and not reads_as_words(word) and not _is_location(word)
