"""Telling secrets from ordinary settings, in the environment and in files copied into a worktree.

A value is secret if its name says so, or if it is the credential in a URL. Copied files are private
by nature, so there any value also counts that does not read as words, numbers or a path.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

MIN_NAMED_LENGTH = 6
MIN_UNNAMED_LENGTH = 10
MAX_FILE_BYTES = 64_000
# Every secret costs a pass over all output, so a copied folder of dependencies is not read to its end.
MAX_FILES_PER_FOLDER = 50

# Hiding these would hide the same words in ordinary text, and protect nothing.
STOCK_VALUES = re.compile(
    "changeme|default|development|disabled|enabled|example|localhost|password|postgres|production"
    "|required|secret|testing",
    re.IGNORECASE,
)
SECRET_NAME = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|TOKEN(_|$)|WEBHOOK"
    r"|(^|_)(KEY|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|SALT)$|_PWD$"
)
NAME_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|SOCK|NAME|TYPE|HEADER|HELPER|STORE|BACKEND|TTL|LIMIT)$")
URL_CREDENTIALS = re.compile(r"://([^\s:/@]*)(?::([^\s/]*))?@")
URL_PARAMETER = re.compile(r"[?&;]([\w-]+)=([^\s&;#]+)")
ASSIGNMENT = re.compile(
    r"""^[ \t\#]*(?:export[ \t]+)?["']?(?P<name>[\w./@:-]+?)["']?[ \t]*(?:=(?!=|$)|:[ \t])[ \t]*
    (?:"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>[^']*)'|(?P<bare>[^\n]*))""",
    re.MULTILINE | re.VERBOSE,
)
PUNCTUATION = re.compile(r"""[\s_.,:;/\\@~=?&*$<>(){}\[\]"'-]+""")
WORD_OR_NUMBER = re.compile(
    r"(?:[a-z]{1,14}|[A-Z]{1,14}|[a-z]{0,14}(?:[A-Z][a-z]{2,13})+)\d{0,2}|\d{0,10}|.{,4}"
)


def in_environment(environ: Mapping[str, str]) -> Iterator[str]:
    for name, value in environ.items():
        yield from _declared(name, value)


def in_files(paths: Iterable[Path]) -> Iterator[str]:
    for path in paths:
        for file in _files_at(path):
            yield from _in_document(file.stem, _read(file))


def _files_at(path: Path) -> list[Path]:
    files = [path]
    for folder, _, names in os.walk(path):
        files += (Path(folder, name) for name in sorted(names))
        if len(files) > MAX_FILES_PER_FOLDER:
            break
    return files[: MAX_FILES_PER_FOLDER + 1]


def _read(file: Path) -> str:
    """Empty for anything but a small text file."""
    try:
        if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
            return ""
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""  # What we cannot read, the run's commands cannot print.
    return "" if "\0" in text else text


def _in_document(name: str, text: str) -> Iterator[str]:
    try:
        values = list(_json_values(name, json.loads(text)))
    except (ValueError, RecursionError):
        values = list(_line_values(name, text))
    for key, value in values:
        yield from _declared(key, value)
        yield from (word for word in value.split() if _is_opaque(word))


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
            yield match["name"], match["single"] or re.sub(r"\s#.*", "", match["bare"] or "")
    words = ASSIGNMENT.sub("", text).split()
    # A file of one word is named by the file. Otherwise the word before may be its name, as in .netrc.
    for before, word in zip([name if len(words) == 1 else "", *words], words, strict=False):
        yield before if len(words) == 1 or before == "password" else "", word.strip("\"',;")


def _declared(name: str, value: str) -> Iterator[str]:
    """What the name, or a place in a URL, marks as secret."""
    found = []
    if _is_secret_name(name) and not _is_location(value):
        # Line by line, since line ends and indentation change when a key is printed.
        found += [line.strip() for line in value.splitlines() if not line.startswith("-----")]
        if value.startswith("{"):
            found += _in_document("", value)
        elif value.startswith(("Bearer ", "Basic ")):
            found += value.split()[1:]
    for user, password in URL_CREDENTIALS.findall(value):
        found += [password, unquote(password), user if _is_opaque(user) else ""]
    if "://" in value:
        found += [given for key, given in URL_PARAMETER.findall(value) if _is_secret_name(key)]
    return (
        secret for secret in found if len(secret) >= MIN_NAMED_LENGTH and not STOCK_VALUES.fullmatch(secret)
    )


def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()
    return bool(SECRET_NAME.search(words)) and not NAME_ABOUT_A_SECRET.search(words)


def _is_location(value: str) -> bool:
    # A key in base64 can start with a slash too.
    looks_so = value.startswith(("/", "~/", "./", "http://", "https://"))
    return looks_so and ((_reads_as_words(value) and "@" not in value) or os.path.lexists(value))


def _is_opaque(word: str) -> bool:
    return len(word) >= MIN_UNNAMED_LENGTH and not _reads_as_words(word) and not _is_location(word)


def _reads_as_words(value: str) -> bool:
    return all(WORD_OR_NUMBER.fullmatch(piece) for piece in PUNCTUATION.split(value))
