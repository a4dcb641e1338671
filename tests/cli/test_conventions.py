import shlex

import click
import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from foundry import __version__
from foundry.cli import main


def offered(line):
    *words, typed = line.split(" ")
    return [item.value for item in ShellComplete(main, {}, "foundry", "").get_completions(words, typed)]


@pytest.mark.parametrize("name", main.commands)
def test_every_command_has_examples_that_parse(name):
    _, _, examples = CliRunner().invoke(main, [name, "--help"]).output.partition("Examples:\n")
    assert examples.strip()
    for example in examples.strip().splitlines():
        program, command, *arguments = shlex.split(example.partition(" > ")[0])
        assert (program, command) == ("foundry", name)
        main.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("name", main.commands)
def test_an_option_with_one_value_is_refused_if_it_is_given_twice(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for option in main.commands[name].params:
        if isinstance(option, click.Option):
            values = [] if option.is_flag else ["1"]
            result = CliRunner().invoke(main, [name, option.opts[0], *values, option.opts[-1], *values])
            assert ("given 2 times" in result.output) == (not option.is_flag and not option.multiple)
            assert result.exit_code == 2 or option.is_flag


def test_the_version_is_printed():
    assert CliRunner().invoke(main, ["--version"]).output == f"foundry {__version__}\n"


def test_runs_phases_and_pipelines_are_completed(project, monkeypatch):
    project.pipeline('name = "make"\nrun = "true"')
    project.pipeline('name = "make"\nrun = "true"', name="te$(x)")
    run = project.run()["id"]
    monkeypatch.chdir(project.repo.path)

    assert offered("wat") == ["watch"]
    assert offered("watch ") == ["last", run]
    assert offered("replay run_") == [run]
    assert offered("show last ") == offered(f"fork {run} --from m") == ["make"]
    assert offered("run -p te") == ["test"]
    assert offered("show nothing ") == offered("fork nothing --from ") == []


def test_completion_is_silent_outside_a_repository(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert offered("watch ") == offered("show last ") == []
    assert "scout" in offered("run -p ")
    assert capfd.readouterr() == ("", "")
