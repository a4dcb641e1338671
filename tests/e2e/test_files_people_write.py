"""Configuration and requests as people save them, mistakes included."""

import pytest

from foundry.testing import Turn, envelope, say, write
from tests.support.stopping import BUILD

MB = 1024 * 1024


def test_files_with_a_bom_and_crlf_read_like_clean_ones(project):
    files = {
        ".foundry/config.toml": '[commands]\ntest = """\ntest -f README.md\ntrue\n"""\n',
        ".foundry/agents/mine.toml": 'envelope = "generic"\nprompt = """\nFirst\n{{ request }}\n"""\n',
        ".foundry/pipelines/test.toml": '[[phase]]\nname = "a"\nagent = "mine"\n'
        '[[phase]]\nname = "b"\ncommand = "test"\n',
        "task.md": "Café\n\nau lait\n",
    }
    arguments = ("run", "-f", "task.md", "-p", "test")
    project.repo.write(files)
    clean = project.json(*arguments, "--dry-run")
    project.repo.write({name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()})
    project.script(Turn(envelope(summary="done")))

    assert project.json(*arguments, "--dry-run") == clean
    assert project.json(*arguments)["request"] == "Café\n\nau lait"


@pytest.mark.parametrize(
    ("line", "wrong", "nearest"),
    [
        ('feedback_too = "build"', "feedback_too", "'feedback_to'"),
        ('gates = ["artifact_exists"]', "artifact_exists", "'artifacts_exist'"),
    ],
)
def test_a_misspelling_names_the_file_the_key_and_the_nearest_name(project, home, line, wrong, nearest):
    project.pipeline(f"{BUILD}\n{line}")

    done = project.foundry("run", "Do it", "-p", "test", "--json", exits=2)

    assert all(words in done.stderr for words in ("pipelines/test.toml", wrong, nearest))
    assert done.stdout == ""
    assert not (project.repo.path / ".git/foundry").exists()
    assert not (home / "foundry-worktrees").exists()


def test_markup_and_escape_sequences_are_sent_and_shown_as_plain_text(project):
    markup = "{{ x }} [/bold] <script>"
    text = f"{markup} \x1b]0;title\x07 \x1b[2J \x9b2J end"
    project.pipeline(BUILD, 'name = "print"\nrun = "cat a.txt"')
    project.script(Turn(write("a.txt", text), say(text), envelope(summary=text)))

    commands = [
        ("run", text, "-p", "test", "--dry-run"),
        ("run", text, "-p", "test"),
        ("list",),
        ("show",),
        ("show", "--json"),
        ("show", "--diff"),
        ("show", "last", "build"),
        ("show", "last", "print"),
    ]
    for command in commands:
        done = project.foundry(*command, exits=0)
        assert markup in done.stdout, command
        assert not set("\x1b\x07\x9b") & set(done.stdout + done.stderr), command
    assert text in project.transcript.prompts("builder")[0].text
    message = project.repo.git("log", "-1", "--format=%B", project.json("show")["branch"])
    assert markup in message and "\x1b" not in message


def test_input_past_a_limit_is_refused_with_the_limit(project):
    def refusal(request="Do it"):
        return project.foundry("run", "-f", "-", "-p", "test", input=request, exits=2).stderr

    project.pipeline(*(f'name = "p{number}"\nrun = "true"' for number in range(501)))
    assert "500" in refusal()
    assert "4 MB" in refusal("x" * (4 * MB + 1))
    project.configure("#" * (MB + 1))
    assert "1 MB" in refusal()


def test_a_request_at_the_limit_reaches_the_agent_whole_and_floods_no_screen(project):
    request = "1234567\n" * (4 * MB // 8 - 1) + "the end."
    project.pipeline(BUILD, 'name = "test"\nrun = "true"')
    project.script(Turn(envelope(summary="read")))

    done = project.foundry("run", "-f", "-", "-p", "test", input=request, exits=0)

    assert request in project.transcript.prompts("builder")[0].text
    assert len(done.stdout + project.foundry("show").stdout + project.foundry("list").stdout) < 20_000
