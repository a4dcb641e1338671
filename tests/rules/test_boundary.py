import pytest

from foundry.rules.boundary import Boundary


@pytest.mark.parametrize(
    ("writes", "protected", "path", "allowed"),
    [
        (None, (), "any/file.py", True),
        ((), (), "file.py", False),
        (("src/",), (), "src/deep/a.py", True),
        (("src/",), (), "srcs/a.py", False),
        (("src/",), ("*.lock",), "src/a.lock", False),
        (("*.md", "!README.md"), (), "README.md", False),
        (("/README.md",), (), "docs/README.md", False),
        (None, ("*.pem",), "line\nbreak/key.pem", False),
        (("*.md",), (), "a.md\n", False),
        (None, (), ".github/ci.yml", True),
        (None, (), ".gitignore", True),
    ],
)
def test_patterns_read_as_in_gitignore(writes, protected, path, allowed):
    assert Boundary(writes, protected).allows(path) is allowed


@pytest.mark.parametrize("path", [".foundry/config.toml", ".foundry", ".git", "sub/.git/config", ".GIT/x"])
def test_no_pattern_opens_foundrys_or_gits_own_files(path):
    boundary = Boundary(("*",), ("!.foundry/", "!.git"))
    assert boundary.protects(path)
    assert not boundary.allows(path)


@pytest.mark.parametrize("path", ["", "/etc/passwd", "../x", "src/../../x"])
def test_a_path_that_leaves_the_worktree_is_never_allowed(path):
    assert not Boundary(None).allows(path)
