"""Splits a shell command line into simple commands, without running or looking up anything."""

import re
from dataclasses import dataclass, field

# Stands in a word for text that only the running shell knows. No real argument can hold a NUL.
UNKNOWN = "\0"
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)\+?=(.*)", re.DOTALL)

_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac"}
_BLANK = r"(?:[ \t\r]|\\\n)+|#[^\n]*"
_REDIRECTION = r"\d*(<<<|<<-?|&>>?|>[>|&]?|<[>&]?)(?!\()[ \t]*"
_ARITHMETIC = r"\(\((?:[^()]|\([^()]*\))*\)\)"
_CASE_PATTERN = r"\s*(?!\s|esac\b)\(?[^()\n;]+\)"
_MAX_DEPTH = 40


@dataclass
class Simple:
    """A command's words, the files of its redirections, and its here-document.

    If `unreadable`, its one word is the rest of the line, which could not be parsed.
    """

    words: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    stdin: str | None = None
    unreadable: bool = False


# A nested script runs in a subshell, so a `cd` in it ends with it.
Script = list["Simple | Script"]


class _Unreadable(Exception):
    pass


def parse(line: str, home: str) -> Script:
    """The commands of `line` in the order that they run, substitutions before the command that has them."""
    scanner = _Scanner(line, {"HOME": home or UNKNOWN, "PWD": "."})
    script: Script = []
    try:
        scanner.script(script)
    except _Unreadable:
        script.append(Simple([line[scanner.command_start :].strip()], unreadable=True))
    return script


class _Scanner:
    def __init__(self, text: str, variables: dict[str, str], depth: int = 0) -> None:
        self.text = text
        self.variables = variables
        self.depth = depth
        self.at = 0
        self.command_start = 0
        self.heredocs: list[tuple[Simple, str, bool]] = []

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := re.compile(pattern, re.DOTALL).match(self.text, self.at):
            self.at = match.end()
        return match

    def need(self, pattern: str) -> re.Match[str]:
        if match := self.take(pattern):
            return match
        raise _Unreadable

    def script(self, into: Script) -> None:
        """Reads to the end of the text or, in a subshell, up to its closing parenthesis."""
        while True:
            if not self.depth:
                self.command_start = self.at
            self.command(into)
            if self.take(r"\n"):
                self.read_heredocs(into)
            elif self.take(r";;&?"):
                self.take(_CASE_PATTERN)
            elif not self.take(r"&&|\|[|&]?|[;&]"):
                break
        if not self.depth:
            self.need(r"\Z")

    def subshell(self, into: Script) -> None:
        if self.depth > _MAX_DEPTH:
            raise _Unreadable
        inner: Script = []
        into.append(inner)
        self.depth += 1
        self.script(inner)
        self.need(r"\)")
        self.depth -= 1

    def command(self, into: Script) -> None:
        command = Simple()
        words = command.words
        while True:
            if self.take(_BLANK) or self.take(_ARITHMETIC):
                continue
            if words[:1] == ["[["] and "]]" not in words and self.take(r"[<>()&|]+"):
                continue
            if redirection := self.take(_REDIRECTION):
                self.redirect(command, redirection[1], into)
            elif self.take(r"\(\s*\)"):  # The words so far name a function.
                words.clear()
            elif self.take(r"\("):
                self.subshell(into)
            elif (word := self.word(into)) is None:
                break
            elif word == "in" and words[:1] == ["case"]:
                self.take(_CASE_PATTERN)
                words.clear()
            elif words or word not in _KEYWORDS:
                words.append(word)
        self.remember(words)
        if command != Simple():
            into.append(command)

    def remember(self, words: list[str]) -> None:
        assignments = [ASSIGNMENT.fullmatch(word) for word in words if word != "export"]
        if all(assignments):
            for name, value in (match.groups() for match in assignments if match):
                # A value with blanks may be split into several words where it is used.
                self.variables[name] = value if re.fullmatch(r"\S{1,4096}", value) else UNKNOWN

    def redirect(self, command: Simple, operator: str, into: Script) -> None:
        start = self.at
        target = self.word(into)
        if target is None:
            raise _Unreadable
        if operator == "<<<":
            command.stdin = target
        elif operator.startswith("<<"):
            command.stdin = ""
            self.heredocs.append((command, target, self.text[start : self.at] == target))
        elif not (operator.endswith("&") and re.fullmatch(r"\d*-?", target)):
            (command.outputs if ">" in operator else command.inputs).append(target)

    def read_heredocs(self, into: Script) -> None:
        for command, delimiter, expands in self.heredocs:
            command.stdin = self.need(rf"(?m)(.*?)(?:^\t*{re.escape(delimiter)}\r?$|\Z)")[1]
            if expands:  # Without quotes on the delimiter, the shell runs the body's substitutions.
                _Scanner(command.stdin, self.variables, self.depth + 1).quoted(r"\Z", into)
        self.heredocs.clear()

    def word(self, into: Script) -> str | None:
        pieces = [self.variables["HOME"]] if self.take(r"~(?![^/\s;&|)])") else []
        while True:
            if match := self.take(r"=\([^()`]*\)|=~(?=/)|=|[^ \t\r\n;&|()<>'\"\\$`=]+"):
                pieces.append("=" + self.variables["HOME"] if match[0] == "=~" else match[0])
            elif match := self.take(r"'([^']*)'") or self.take(r"\$'((?:[^'\\]|\\.)*)'"):
                pieces.append(match[1])
            elif match := self.take(r"\\(.?)"):
                pieces.append(match[1].strip("\n"))
            elif self.take(r'"'):
                pieces.append(self.quoted('"', into))
            elif self.take(r"[<>]\("):
                self.subshell(into)
                pieces.append(UNKNOWN)
            elif (expanded := self.expansion(into)) is not None:
                pieces.append(expanded)
            elif self.take(r"'"):
                raise _Unreadable
            else:
                return "".join(pieces) if pieces else None

    def quoted(self, closer: str, into: Script) -> str:
        """Text up to `closer`, in which only expansions and backslashes are special."""
        if self.depth > _MAX_DEPTH:
            raise _Unreadable
        self.depth += 1
        pieces = []
        while not self.take(closer):
            if match := self.take(r'\\([$`"\\\n])'):
                pieces.append(match[1].strip("\n"))
            elif (expanded := self.expansion(into)) is not None:
                pieces.append(expanded)
            else:
                pieces.append(self.need(r'.[^$`"\\}]*')[0])
        self.depth -= 1
        return "".join(pieces)

    def expansion(self, into: Script) -> str | None:
        if match := self.take(r"\$(\w+|[@*#?!$-])") or self.take(r"\$\{(\w+)\}"):
            return self.variables.get(match[1], UNKNOWN + match[1])
        if self.take(r"\$" + _ARITHMETIC):
            pass
        elif self.take(r"\$\("):
            self.subshell(into)
        elif self.take(r"\$\{"):
            self.quoted(r"\}", into)
        elif self.take(r"`"):
            body = re.sub(r"\\([`\\$])", r"\1", self.need(r"((?:[^`\\]|\\.)*)`")[1])
            _Scanner(body + "\n)", self.variables, self.depth).subshell(into)
        else:
            return "$" if self.take(r"\$") else None
        return UNKNOWN
