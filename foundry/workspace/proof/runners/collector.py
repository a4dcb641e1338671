"""Turns what runners say into results: ids that are the same in every checkout, and plain messages."""

import os
import re
from collections import Counter
from pathlib import Path

from foundry.text import UNSAFE, encodable, without_terminal_codes
from foundry.workspace.proof.results import Result, Results

_MOST_MESSAGES = 200
_MESSAGE_LENGTH = 300

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]+|\b0x[0-9a-f]{10,12}\b")
# Each matches from the start of a message, so that an assertion which quotes such words is still a failure.
_ABSENCES = (
    r"(ImportError|ModuleNotFoundError|NameError)\b",
    r"AttributeError: (?!'NoneType').* (has no|does not have the) attribute",
    r"TypeError: .* is not a (function|constructor)",
    r"ReferenceError: .* is not defined",
    r"SyntaxError: .*(does not provide an export named|Named export .* not found)",
    r"(\w*Error( \[\w+\])?: )?(Cannot find (module|package)|Failed to (resolve import|load url))",
    r"\S+\.go:\d+:\d+: (undefined: |\S+ undefined \(|unknown field |no required module provides package )",
    r"\S+\.go:\d+:\d+: package \S+ is not in std",
    r"error\[E0(405|412|422|425|432|433|531|560|583|599|609)\]",
)
_ABSENT = re.compile("|".join(_ABSENCES))


class Collector:
    def __init__(self, checkout: Path) -> None:
        self.results = Results()
        tops = sorted({str(checkout.absolute()), str(checkout.resolve())}, key=len, reverse=True)
        self._top = re.compile(rf"(?:file://)?(?:{'|'.join(map(re.escape, tops))})(/|(?![\w.-]))")
        self._repeats: Counter[str] = Counter()

    def add(self, unit: str, name: str, result: Result, message: str = "") -> None:
        """Without a name, this is the result of the unit itself, whose first failure stands."""
        tests = self.results.tests
        test = self._portable(os.path.normpath(unit))
        if name:
            test += "::" + _ADDRESS.sub("0x", self._portable(name))
            if test in tests:
                self._repeats[test] += 1
                test += f"[#{self._repeats[test] + 1}]"
        elif tests.get(test) in ("failed", "absent"):
            return
        if result == "failed":
            message = without_terminal_codes(message).strip()
            result = "absent" if _ABSENT.match(message) else "failed"
            if len(self.results.messages) < _MOST_MESSAGES:
                self.results.messages[test] = self._line(message) or "It failed without a message."
        tests[test] = result

    def fault(self, sentence: str) -> None:
        self.results.fault = self.results.fault or self._line(without_terminal_codes(sentence))

    def _portable(self, text: str) -> str:
        return encodable(self._top.sub(lambda found: "" if found[1] else ".", text))

    def _line(self, text: str) -> str:
        return " ".join(UNSAFE.sub(" ", self._portable(text)).split())[:_MESSAGE_LENGTH]
