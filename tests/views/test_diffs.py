"""Diffs as they are parsed and drawn, from patches that git made."""

import html
import re

import pytest

from foundry.views.report import environment
from foundry.views.report.hunks import highlighted, parse
from foundry.workspace.proof.roles import is_test_code
from tests.support.reports import new_file


def staged(repo):
    repo.git("add", "-A")
    path = repo.path / ".git/patch"
    repo.git("diff", "--cached", "-M", f"--output={path}")
    return {file.path: file for file in parse(path.read_bytes().decode(), is_test_code).files}


def edited(repo, path, old, new):
    """The HTML of each line."""
    repo.commit({path: old})
    repo.write({path: new})
    return list(map(str, highlighted(staged(repo)[path])[1:]))


def drawn(patch, **options):
    return environment().get_template("parts.html").module.changes(parse(patch), open=True, **options)


def test_each_kind_of_change_is_shown_for_what_it_is(repo):
    repo.commit(
        {"old name": "moved\n", "kept": "a\nb\n", "run": "x\n", "dos": "a\nb\n", "cut": "a\n", "ended": "e"}
    )
    repo.git("mv", "old name", "new b name")
    repo.write({'é "q".txt': "-- x\n", "a b/c d": "", "image": "\0", "kept": "a\n++ c\n"})
    repo.write({"dos": "a\r\nb\r\n", "cut": "a", "ended": "e\n"})
    (repo.path / "run").chmod(0o755)
    (repo.path / "link").symlink_to("kept")
    repo.git("clone", "--quiet", ".", "inner")
    files = staged(repo)
    assert {path: (file.notes, file.added, file.removed) for path, file in files.items()} == {
        "a b/c d": (["new", "empty"], 0, 0),
        "cut": (["no final newline"], 1, 1),
        "dos": (["only line endings changed, to CRLF"], 2, 2),
        "ended": (["final newline added"], 1, 1),
        "image": (["new", "binary"], 0, 0),
        "inner": (["new", "submodule"], 1, 0),
        "kept": ([], 1, 1),
        "link": (["new", "symbolic link"], 1, 0),
        "new b name": (["renamed"], 0, 0),
        "run": (["made executable"], 0, 0),
        'é "q".txt': (["new"], 1, 0),
    }
    assert files["new b name"].old_path == "old name"
    numbered = [line[:4] for line in files["kept"].lines[1:]]
    assert numbered == [("same", 1, 1, "a"), ("removed", 2, None, "b"), ("added", None, 2, "++ c")]
    assert ["CRLF" in line for line in highlighted(files["dos"])] == [False, False, False, True, True]
    assert ["no newline" in line for line in highlighted(files["cut"])] == [False, False, True]


def test_existing_tests_come_first_and_generated_files_last(repo):
    repo.commit({"z/__snapshots__/old.snap": "1\n", "z/test_old.py": "1\n", "test_moved.py": "moved\n"})
    repo.git("mv", "test_moved.py", "zz.py")
    new = ["a.min.js", "__snapshots__/new.snap", "package-lock.json", "src.py", "test_new.py", "uv.lock"]
    repo.write(dict.fromkeys([*new, "z/__snapshots__/old.snap", "z/test_old.py"], "2\n"))
    assert [(path, file.role) for path, file in staged(repo).items()] == [
        *((path, "test") for path in ("z/__snapshots__/old.snap", "z/test_old.py", "zz.py")),
        *((path, "other") for path in ("src.py", "test_new.py")),
        *(
            (path, "generated")
            for path in ("__snapshots__/new.snap", "a.min.js", "package-lock.json", "uv.lock")
        ),
    ]


def test_all_that_was_written_is_there_and_what_is_cut_is_said():
    written = new_file("long", *range(20_000), "x" * 9000 + "the end")
    page = drawn(new_file("a.lock", *range(9000)) + written + new_file("wide", "y" * 1_000_000))
    assert "<code>19999</code>" in page and "the end" in page
    assert "7,001 more lines left out" in page and "900,000 more characters left out" in page


def test_files_beyond_the_coloured_lines_are_plain():
    page = drawn("".join(new_file(f"{name}.py", "import a") for name in "abc"), coloured_lines=4)
    assert ["data-plain" in file for file in page.split('class="file"')[1:]] == [False, False, True]
    assert page.count('class="k"') == 2


def test_the_changed_words_are_marked_in_the_lines_that_are_alike(repo):
    old, new = "total = price * 2 + tax\nwholly other\n", "first of all\ntotal = cost * 2 + fee\n"
    marked = [re.findall("<mark>(.*?)</mark>", line) for line in edited(repo, "a.txt", old, new)]
    assert marked == [["price", "tax"], [], [], ["cost", "fee"]]


@pytest.mark.parametrize(
    ("path", "opening", "closing", "look"),
    [
        ("a.py", 'x = """', '"""', "s"),
        ("a.js", "/*", "*/", "c"),
        ("a.go", "/*", "*/", "c"),
        ("a.c", "/*", "*/", "c"),
    ],
)
@pytest.mark.parametrize("above", [0, 9])
def test_a_string_or_comment_spans_lines_even_from_above_the_hunk(repo, path, opening, closing, look, above):
    old = f"{opening}\n" + "words\n" * above + f"if old\n{closing}\nreturn\n"
    *_, inside, _, after = edited(repo, path, old, old.replace("old", "new"))
    assert inside.startswith(f'<span class="{look}">if ')
    assert after == '<span class="k">return</span>'


@pytest.mark.parametrize("path", ["a.py", "a.html", "a.md", "a.json", "a.yaml", "a.php", "Makefile", "a"])
def test_colours_change_no_text_and_hide_no_character(path):
    lines = ["\ufeff<b a='&amp;'>", "", "\tx = '\u202e' # \u200b\x1b[31m\r\x0c", "\U000e0041 é"]
    [file] = parse(new_file(path, *lines)).files
    assert [html.unescape(re.sub("<.*?>", "", str(line))) for line in highlighted(file)[1:]] == [
        "U+FEFF<b a='&amp;'>",
        "",
        "\tx = 'U+202E' # U+200BU+001B[31mU+000DU+000C",
        "U+E0041 é",
    ]
