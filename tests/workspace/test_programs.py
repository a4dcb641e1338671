import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry.events.values import argv_of
from foundry.workspace.environment.programs import missing_programs


@pytest.fixture
def missing(repo):
    repo.write({"sub/tool": "#!/bin/sh\ntouch ran\n", "plain.sh": "true\n"})
    return lambda command, **options: missing_programs(command, os.environ, repo.path, **options)


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (("nope", "-q"), ["nope"]),
        (("env", "A=1", "nope"), ["nope"]),
        ("A='x y' env B=2 nope $HOME 2>&1", ["nope"]),
        ("nope && 'also nope' | nope", ["nope", "also nope"]),
        ("set -e # first\nls &&\n nope", ["nope"]),
        ("cd sub && ./plain.sh", ["./plain.sh"]),
        ("(cd sub && (cd .. && nope)) && (cd sub && ./plain.sh) && ./tool", ["nope", "./plain.sh", "./tool"]),
        ("PATH=sub ls", ["ls"]),
        ("nope; other || true", ["nope"]),
    ],
)
def test_each_missing_program_is_named(missing, command, names):
    assert [sentence.split("`")[1] for sentence in missing(command)] == names


@pytest.mark.parametrize(
    "command",
    [
        "",
        "cd sub && ./tool",
        "PATH=sub tool",
        "PATH=$PWD/sub tool",
        "export PATH=sub; tool",
        "echo '&&' nope \\; nope # ; nope",
        "> out 2>&1 echo hi",
        "nope && other ||\n true",
        "$(which nope) -q",
        "$TOOL -q",
        ". ./activate && nope",
        "sub/tool && installed-by-it",
        "if false; then nope; fi",
        "greet() { echo; }; greet",
        "cat <<END\nnope\nEND",
        "env -u A ls",
        "echo 'unclosed",
    ],
)
def test_what_may_work_raises_no_alarm(missing, command):
    assert missing(command) == []


def test_a_script_may_be_written_later_but_a_program_may_not(missing):
    assert "`setup`" in missing("./later.sh")[0]
    assert missing("./later.sh", may_be_created=True) == []
    assert missing("nope", may_be_created=True)


def test_a_file_that_is_not_executable_gets_its_own_fix(missing):
    assert "chmod +x" in missing("./plain.sh")[0]


def test_python_modules_are_looked_up_and_nothing_is_run(missing, repo):
    repo.write({"local/__init__.py": "open('ran', 'w')\n"})
    assert "no module `nope`" in missing((sys.executable, "-m", "nope.cli"))[0]
    assert missing((sys.executable, "-m", "local.cli")) == missing("sub/tool") == []
    assert not (repo.path / "ran").exists()


@given(st.text(alphabet="ab =$'\"\\\n\r\t;&|<>()#`2/"))
def test_any_text_gets_an_answer(tmp_path_factory, script):
    sentences = missing_programs(script, {"PATH": ""}, tmp_path_factory.getbasetemp())
    assert all(sentence.startswith("`") for sentence in sentences)


def test_a_string_runs_in_sh_and_a_list_as_it_is():
    assert subprocess.check_output(argv_of("echo a | tr a b")) == b"b\n"
    assert subprocess.check_output(argv_of(("echo", "a | b"))) == b"a | b\n"
