"""Ordinary work needs no configuration in the sandbox: real tools, an empty HOME, a user who is not root."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from foundry.testing import Turn, envelope, sneak
from tests.runners import install, required
from tests.support.namespaces import as_a_user
from tests.support.recording import environment
from tests.support.repos import GitRepo
from tests.support.sandboxes import needs_sandbox
from tests.support.stopping import BUILD

pytestmark = needs_sandbox

STEP = 'name = "step"\nrecheck = false\nrun = '
COMMITS = "echo a > a.txt; git add a.txt; git commit -qm Mine"


@pytest.fixture(autouse=True)
def machine(toolchains, project, published, tmp_path, monkeypatch):
    """Offline, and with no cache moved from its default place."""
    tools = (install.MORE_MODULES / ".bin", install.UV / "bin")
    last = (install.PRE_COMMIT / "bin", install.LFS / "bin")  # These hold other programs too.
    required.folders(*tools, *last)
    inherited = ("PIP_", "UV_", "PNPM_", "NPM_", "PRE_COMMIT", "GNUPG", "SSH_", "GOCACHE", "CARGO_")
    for name in ["CI", *(name for name in os.environ if name.startswith(inherited))]:
        monkeypatch.delenv(name)
    (project.outside / "uv.toml").write_text(f"offline = true\nno-index = true\nfind-links = ['{published}']")
    (runtime := tmp_path / "runtime").mkdir(0o700)
    for name, value in {
        "XDG_RUNTIME_DIR": runtime,
        "PATH": os.pathsep.join([environment(*tools)["PATH"], *map(str, last)]),
        "PACKAGES": published,
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": published,
        "UV_CONFIG_FILE": project.outside / "uv.toml",
        "npm_config_offline": "true",
        "npm_config_audit": "false",
        "pnpm_config_offline": "true",
        "pnpm_config_update_notifier": "false",
        "GOPROXY": (published / "go").as_uri(),
        "GOSUMDB": "off",
    }.items():
        monkeypatch.setenv(name, str(value))
    project.launcher = as_a_user()


def shell(project, command, **env):
    """In the checkout. Returns the output."""
    done = subprocess.run(
        ["sh", "-ec", command], cwd=project.repo.path, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


def commit_base(project, files, command=":"):
    """The command has a HOME of its own, so that the run finds no cache."""
    (elsewhere := project.outside / "home").mkdir(exist_ok=True)
    project.repo.write(files)
    shell(project, command, HOME=str(elsewhere), GIT_CONFIG_GLOBAL=str(Path.home() / ".gitconfig"))
    shell(project, "git add -A; git commit -q --no-verify -m Base")


def build(project, work, *phases):
    """A run whose builder runs the script `work`, which must succeed. Returns its document."""
    log, script = project.outside / "log", project.outside / "work.sh"
    script.write_text(f"{work}\necho; echo finished")
    project.pipeline(BUILD, *phases)
    project.script(Turn(sneak(f"sh -ex {script} > {log} 2>&1"), envelope()), Turn(envelope(), repeat=True))
    ended = project.foundry("run", "Do the job", "-p", "test", "--json")
    assert ended.returncode == 0, json.loads(ended.stdout or "{}").get("outcome_detail", ended.stderr)
    assert "\nfinished\n" in log.read_text(), log.read_text()
    assert "denied" not in log.read_text().lower(), log.read_text()
    done = json.loads(ended.stdout)
    assert (done["sandbox"], done["warnings"]) == ("landlock", [])
    return done


def land(project):
    """On a base that has moved, so that setup and the check run once more, in a clean checkout."""
    project.repo.commit({"moved": ""})
    project.foundry("merge", "last", exits=0)
    assert project.repo.git("status", "--porcelain", "--", ":!.foundry") == ""
    project.repo.git("fsck")


def checked_by(project, command, setup=None):
    project.configure(f"commands.check = '''{command}'''\n" + (f"setup = '''{setup}'''" if setup else ""))
    return "name = 'check'\ncommand = 'check'"


class Tool(NamedTuple):
    """`lock` runs before the base is committed. `use` needs the dependency, and `filled` lies in HOME."""

    files: dict
    lock: str
    use: str
    filled: tuple = ()
    work: str = ":"


PYTHON = {".gitignore": ".venv/\n"}
PYPROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["rates"]\n'
PACKAGE = {"name": "shop", "dependencies": {"rates": "file:rates-1.0.0.tgz"}}
NODE = {".gitignore": "node_modules/\n", "package.json": json.dumps(PACKAGE)}
VENDOR = 'cp "$PACKAGES"/*.tgz .'
REQUIRES = "node -e 'require(\"rates\")'"
CARGO = {
    ".gitignore": "target/\n",
    "Cargo.toml": '[package]\nname = "shop"\nedition = "2021"\n[dependencies]\nrates = "1"\n',
    "src/lib.rs": "pub use rates::OFF;\n",
}
LOCAL_REGISTRY = """mkdir .cargo; cat > .cargo/config.toml <<END
source.crates-io.replace-with = "local"
source.local.local-registry = "$PACKAGES/cargo"
END
"""
GIT_CRATE = """crate="$HOME/cents"; cargo new -q --lib "$crate"; git -C "$crate" add .
git -C "$crate" commit -qm Start; echo "cents.git = 'file://$crate'" >> Cargo.toml
"""
GO = {
    "go.mod": "module shop\n\ngo 1.24\n",
    "shop.go": 'package shop\n\nimport "example.invalid/rates"\n\nconst Off = rates.Off\n',
}
TOOLS = {
    "pip": Tool(
        PYTHON | {"requirements.txt": "rates==1.0.0\n"},
        ":",
        "python -c 'import rates'",
        work="pip install rates==2.0.0; python -c 'import rates; assert rates.off == 10'",
    ),
    "uv": Tool(
        PYTHON | {"pyproject.toml": PYPROJECT},
        "uv lock",
        "uv run python -c 'import rates'",
        (".cache/uv/*/*",),
        "uv add rates==1.0.0; uvx --from rates python -c 'import rates'",
    ),
    "npm": Tool(NODE, f"{VENDOR}; npm install", REQUIRES, (".npm/_cacache/*",), "npm install ./rates-2*"),
    "pnpm": Tool(
        NODE, f"{VENDOR}; pnpm install", REQUIRES, (".local/share/pnpm/store/*",), "pnpm add ./rates-2*"
    ),
    "cargo": Tool(
        CARGO,
        f"{LOCAL_REGISTRY}{GIT_CRATE}cargo generate-lockfile",
        "cargo check",
        (".cargo/registry/src/*/rates-1.0.0", ".cargo/git/checkouts/cents-*"),
    ),
    "go": Tool(
        GO, "go mod tidy -modcacherw", "go build ./...", ("go/pkg/mod/*/rates@v1.0.0", ".cache/go-build/*/*")
    ),
}


@pytest.mark.parametrize("name", TOOLS)
def test_a_package_manager_installs_through_its_usual_cache(project, home, name):
    tool = TOOLS[name]
    commit_base(project, tool.files, tool.lock)
    assert {each.name for each in home.iterdir()} == {".gitconfig", ".config"}

    done = build(project, f"{tool.use}\n{tool.work}\necho a > a.txt", checked_by(project, tool.use))

    assert [pattern for pattern in tool.filled if not any(home.glob(pattern))] == []
    assert list(Path(done["worktree"]).parent.rglob(".pnpm-store")) == []
    assert set(done["files"]) <= {"a.txt", *project.repo.git("ls-files").split()}


SHOUTS = "#!/bin/sh\nsed -i s/a/A/ a.txt\n"


@pytest.mark.parametrize("whose", ["setup", "user"])
def test_pre_commit_fetches_its_hooks_and_runs_them(project, home, tmp_path, whose):
    listing = "- {id: shout, name: shout, entry: shout, language: script, files: a.txt}"
    hooks = GitRepo.create(tmp_path / "hooks", {".pre-commit-hooks.yaml": listing, "shout": SHOUTS})
    source = {"repo": str(hooks.path), "rev": hooks.git("rev-parse", "HEAD"), "hooks": [{"id": "shout"}]}
    config = {".pre-commit-config.yaml": json.dumps({"repos": [source]})}
    commit_base(project, config, "pre-commit install" if whose == "user" else ":")
    work = "echo a > a.txt"
    if whose == "setup":
        project.configure("setup = 'pre-commit install --install-hooks'")
        work += "; git add a.txt; pre-commit run || pre-commit run --all-files"

    done = build(project, work)

    assert project.repo.git("show", f"{done['branch']}:a.txt") == "A"
    assert any(home.glob(".cache/pre-commit/repo*/shout"))
    assert (project.repo.path / ".git/hooks/pre-commit").exists() == (whose == "user")


@pytest.mark.parametrize("user_installed", [True, False], ids=["installed", "a fresh clone"])
def test_husky_is_prepared_by_setup_and_leaves_the_users_settings_alone(project, user_installed):
    files = NODE | {"package.json": json.dumps(PACKAGE | {"scripts": {"prepare": "husky"}})}
    files[".husky/commit-msg"] = f'{REQUIRES}\necho "Seen-by: husky" >> "$1"\n'
    commit_base(project, files, f"{VENDOR}; npm install" + ("" if user_installed else " --ignore-scripts"))
    settings = project.repo.read(".git/config")

    done = build(project, f"test -e .husky/_/commit-msg; {COMMITS}")

    assert ("Seen-by: husky" in project.repo.git("log", "-1", done["branch"])) == user_installed
    assert (done["files"], project.repo.read(".git/config")) == (["a.txt"], settings)


KEYS = {
    "gpg": "gpg --batch --passphrase '' --quick-generate-key 'Test <test@example.invalid>' ed25519",
    "ssh": """mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key
echo "test@example.invalid $(cat ~/.ssh/key.pub)" > ~/.ssh/signers
git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/key
git config --global gpg.ssh.allowedSignersFile ~/.ssh/signers""",
}


@pytest.mark.parametrize("kind", KEYS)
def test_the_runs_commit_is_signed_and_an_agent_can_still_commit(project, request, kind):
    request.addfinalizer(lambda: shell(project, "gpgconf --kill gpg-agent"))
    shell(project, f"{KEYS[kind]}\ngit config --global commit.gpgSign true; gpgconf --kill gpg-agent")

    done = build(project, COMMITS, f"{STEP}'git commit -q --allow-empty -m More'")

    assert project.repo.git("log", "--format=%G?", f"main..{done['branch']}").split() == ["G", "G"]
    land(project)
    assert project.repo.git("log", "-1", "--format=%G?") == "G"


@pytest.fixture
def library(project, tmp_path):
    project.repo.git("config", "--global", "protocol.file.allow", "always")
    return GitRepo.create(tmp_path / "library", {"lib.txt": "lib\n"})


@pytest.mark.parametrize("user_has_it", [True, False], ids=["checked out", "a fresh clone"])
def test_setup_updates_a_submodule_and_an_agent_finds_it_clean(project, library, user_has_it):
    commit_base(project, {}, f"git submodule add -q {library.path} lib")
    if not user_has_it:
        shell(project, "git submodule deinit -q lib; rm -rf .git/modules")
    settings = project.repo.read(".git/config")
    check = checked_by(project, "test -e lib/lib.txt", "git submodule update --init --recursive")
    work = """test -z "$(git status --porcelain)"; git submodule status | grep '^ '; git -C lib fetch"""

    build(project, f"{work}; {COMMITS}", check)

    land(project)
    assert (project.repo.read("a.txt"), project.repo.read(".git/config")) == ("a\n", settings)


def test_a_submodule_that_an_agent_adds_keeps_its_git_folder(project, library):
    build(project, f"git submodule add {library.path} lib", f"{STEP}'git -C lib cat-file -e HEAD:lib.txt'")


@pytest.mark.parametrize("storage", ["", "git config --global lfs.storage ~/lfs"], ids=["usual", "moved"])
def test_lfs_files_of_an_agent_and_of_a_command_land_with_their_content(project, storage):
    shell(project, f"{storage}\ngit lfs install; git lfs track '*.bin'")
    commit_base(project, {"old.bin": "old\n"})
    restores = "rm old.bin; git checkout old.bin; grep -x old old.bin"
    twice = "for n in 1 2; do echo $n > step.bin; git add step.bin; git commit -qm $n; done"

    done = build(
        project,
        f"{restores}; echo new > new.bin; git add new.bin; git commit -qm Mine",
        f"{STEP}'{twice}'",
        checked_by(project, "grep -x new new.bin"),
    )

    assert shell(project, f"git cat-file --filters {done['branch']}~2:step.bin") == "1"
    land(project)
    assert project.repo.git("show", "HEAD:new.bin").startswith("version https://git-lfs")
    assert [project.repo.read(name) for name in ("new.bin", "step.bin")] == ["new\n", "2\n"]
    project.repo.git("lfs", "fsck")


EVERYDAY_GIT = f"""git log -p; git blame README.md; {COMMITS}; git commit -q --amend -m Again
git switch -qc side; echo b > b.txt; git add b.txt; git commit -qm Side; git switch -q -
git merge -q side; git branch -D side; echo c >> b.txt; git stash; git stash pop
git fetch; git rebase --autostash origin/main; git gc -q; git fsck"""


@pytest.mark.parametrize(
    ("objects", "clone"),
    [("sha1", "--depth=1"), ("sha1", "--filter=blob:none"), ("sha256", "")],
    ids=["shallow", "partial", "sha256"],
)
def test_git_works_in_each_kind_of_repository(project, tmp_path, objects, clone):
    (origin := GitRepo(tmp_path / "origin")).path.mkdir()
    origin.git("init", "-q", "-b", "main", f"--object-format={objects}")
    origin.git("config", "uploadpack.allowFilter", "true")
    for text in ("first\n", "second\n"):
        origin.commit({"README.md": text})
    shutil.rmtree(project.repo.path)
    origin.git("clone", "-q", *clone.split(), origin.path.as_uri(), str(project.repo.path))
    # This needs history or content that the clone lacks.
    restores = "git fetch -q --deepen=1 && git checkout origin/main~ README.md && git commit -qm Back"

    build(project, EVERYDAY_GIT, f"{STEP}'{restores}'", checked_by(project, "git log -p"))

    land(project)
    assert [project.repo.read(name) for name in ("README.md", "b.txt")] == ["first\n", "b\nc\n"]
