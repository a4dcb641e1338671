import subprocess
import sys

import pytest
from hypothesis import given, strategies

from foundry.config.branches import branch_name, runs_named_in, slug_of
from foundry.errors import UsageError

RUN = "run_0123456789"


def git_takes(name):
    return subprocess.run(["git", "check-ref-format", "--branch", name], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("request_", "slug"),
    [
        ("---\n# Don't crash on `--quiet`!\nMore", "dont-crash-on-quiet"),
        ("Größe des Cafés", "grosse-des-cafes"),
        ("Новый вход", "новый-вход"),
        ("修复登录。ログインが 한글", "修复登录-ログインが-한글"),
        ("हिन्दी जोड़ें", "हिन्दी-जोड़ें"),
        ("?! ... \u2764\ufe0f", "task"),
        ("word " * 20, "-".join(["word"] * 8)),
        ("x" * 100, "x" * 40),
    ],
)
def test_a_slug_is_the_first_words(request_, slug):
    assert slug_of(request_) == slug


@given(strategies.text())
def test_any_request_gives_a_name_that_git_takes(text):
    assert git_takes(branch_name("{{ slug }}", RUN, text))


@given(
    strategies.lists(strategies.sampled_from(["a", "é", ".lock", *"./-@{ ~*\\$"]), max_size=5).map("".join)
)
def test_a_name_is_refused_only_if_git_refuses_it(name):
    template = "{% raw %}" + name + "{% endraw %}"
    if git_takes(name.strip()):
        assert git_takes(branch_name(template, RUN))
    else:
        with pytest.raises(UsageError, match="no name for a branch"):
            branch_name(template, RUN)


@pytest.mark.parametrize(
    "template", [None, "add{{ run_id[4:] }}", "{{ run_id[:6] }}", "{{ run_id | upper }}"]
)
def test_every_name_tells_its_run(template):
    assert RUN in runs_named_in(branch_name(template, RUN))


@pytest.mark.parametrize("template", ["{{ 1 / 0 }}", "x" * 245])
def test_a_template_that_gives_no_name_is_bad_usage(template):
    with pytest.raises(UsageError, match=r"^branch: "):
        branch_name(template, RUN)


def test_the_default_needs_no_jinja():
    code = "import sys, foundry.config.branches as b; b.branch_name(None, ''); exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
