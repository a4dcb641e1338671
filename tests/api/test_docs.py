"""The examples in docs/reference/python-api.md are one program, which must run and type-check."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = "\n".join(
    re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/python-api.md").read_text(), re.DOTALL)
)


def test_the_examples_run(foundry, project):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=project.repo.path,
        env=os.environ | project.env,
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stderr) == (0, "")
    assert "build success\n" in done.stdout and " RunFinished\n" in done.stdout
    assert done.stdout.endswith("\n2 tool calls\n")
    assert [run.status for run in foundry.runs()] == ["accepted"] * 3


def test_the_examples_pass_strict_mypy_and_misspelt_names_do_not(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "typos.py").write_text("from foundry import Fundry\nfrom foundry.events import RunDone\n")

    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py", "typos.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )

    assert re.findall(r"^(\S+): error", done.stdout, re.MULTILINE) == ["typos.py:1", "typos.py:2"], (
        done.stdout
    )
