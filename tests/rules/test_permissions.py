"""Commands here are strings given to a pure function. None is ever run."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from foundry.events.session import PermissionRequested
from foundry.events.spec import Agent, Base, Harness, Place, Plan, RunSpec, Settings
from foundry.events.values import Action
from foundry.rules.permissions import describe, judge, paths_named, written_paths

# All of it lies in a temp folder, and the checkout's path is a prefix of the worktree's.
CHECKOUT, WORKTREE, HOME = "/tmp/t/app", "/tmp/t/app-trees/app-1f/run_a", "/tmp/t/home"
PLACE = Place(CHECKOUT, WORKTREE, "foundry/run_a", Base("main", "c0ffee", "main"), HOME, ("/tmp",))
FREE, ORDINARY, RISKY, DENIED = "allow allow allow", "ask allow allow", "ask ask allow", "deny deny deny"


def verdict(*actions, writes=None, place=PLACE, real_paths=None, **settings):
    agent = Agent("builder", "build", Harness("scripted", "acp", ("agent",)), writes=writes)
    spec = RunSpec("run_a", "request", Plan("prompt", (), settings=Settings(**settings)), place)
    return judge(PermissionRequested("1", actions, real_paths or {}), agent, spec)


def row(*actions, **given):
    """The decisions at low, medium and high autonomy."""
    return " ".join(
        verdict(*actions, autonomy=level, **given).decision for level in ("low", "medium", "high")
    )


def run(line, **more):
    return Action("command", line, **more)


def table(text):
    """Commands, apart by a line break or ` ¦ `, in which ↵ is a newline."""
    text = text.replace("CHECKOUT", CHECKOUT).replace("WORKTREE", WORKTREE)
    return [cell.replace("↵", "\n") for line in text.strip().split("\n") for cell in line.split(" ¦ ")]


EVERYDAY = table(r"""
pytest -q 2>&1 | tail -n 20 ¦ rm -rf build ¦ pytest > /tmp/out ¦ make &>/dev/null ¦ echo a >&2 ¦ rm -f *.pyc
echo "git push" ¦ git commit -m 'Drop sudo; git push > /etc/x' ¦ echo a # && git push ¦ echo CHECKOUT
python - <<EOF↵print("it's")↵git push↵EOF ¦ cat > a.md <<-'EOF'↵`sudo x` $(git push)↵	EOF↵ls
git commit -m "$(cat <<'EOF'↵Don't (ever) sudo↵EOF↵)" ¦ echo '$(git push)' ¦ echo "\$(git push)"
cd WORKTREE && make ¦ (cd /etc && ls); touch a ¦ cd /etc; cd -; touch a
for f in *.py; do wc -l "$f"; done ¦ if [[ a > /b && -f c ]]; then ls; fi ¦ echo $((1 << 2)) ${a:-b}
case $a in x|y) make;; *) pwd;; esac ¦ f() { ls; }; f ¦ a=(1 2); ls ¦ for ((i=0; i<3; i++)); do ls; done
diff <(make a) <(ls b) ¦ PY=python3; $PY -m pytest ¦ "$VENV"/bin/pytest ¦ echo a > "$OUT" ¦ command -v sudo
cp /etc/hosts . ¦ sed -i '/a/d' a ¦ sed -i '' -e '/a/d' a ¦ sed -n '/a/p' /etc/hosts ¦ touch -r /etc/hosts a
find . -name '*.pyc' -exec rm {} + ¦ ls | xargs rm ¦ bash build.sh ¦ bash -lc 'make | wc' ¦ cp a /tmp
git add -A ¦ git restore a ¦ git reset --hard ¦ git rebase main
git stash ¦ git stash pop ¦ git stash -m list ¦ git config a.b c ¦ git config --unset a.b ¦ git tag v1
git branch new ¦ git branch -D old ¦ git checkout -b new ¦ git checkout main ¦ git switch - ¦ git fetch
git remote add a b ¦ git worktree prune ¦ git update-ref a b ¦ git gc ¦ git reflog expire --all
git stash list ¦ git stash show -p ¦ git config --get a.b ¦ git config user.name ¦ git -c a.b=c commit
git branch ¦ git branch -avv ¦ git branch --contains HEAD ¦ git tag ¦ git tag -l 'v*' ¦ git remote -v
git worktree list ¦ git checkout -- src ¦ git checkout a.py ¦ git checkout main src ¦ git reflog
git switch foundry/run_a ¦ git symbolic-ref --short HEAD ¦ cd /tmp/scratch && git init && git config a.b c
npm install publish ¦ npm publish --dry-run ¦ gh pr view 1 ¦ gh api user ¦ docker build . ¦ uv run pytest
""")
RISKS = table(r"""
git push ¦ ls && git push ¦ ls || git push ¦ ls; git push ¦ ls | git push ¦ ls & git push ¦ ls↵git push
(git push) ¦ { git push; } ¦ echo $(git push) ¦ echo "`git push`" ¦ echo ${a:-$(git push)} ¦ git \↵ push
sh -c 'git push' ¦ /bin/bash -lc "ls; git push" ¦ bash -euo pipefail -c 'git push' ¦ eval "git push"
bash <<EOF↵git push↵EOF ¦ cat <<EOF↵$(git push)↵EOF ¦ cat <<EOF↵a↵EOF↵git push ¦ 'git' pu"sh" ¦ a=1 git push
env -u A B=1 git push ¦ time nohup git push ¦ timeout -s KILL 5 git push ¦ ls | xargs -n 1 git push
command git push ¦ find . -exec git push \; ¦ /usr/bin/git -C . -c a=b push ¦ if ls; then git push; fi
case a in a) git push;; esac ¦ sudo ls ¦ npm publish ¦ pnpm --filter a publish ¦ npx -y vsce@2 publish
cargo +nightly publish ¦ uv run --with twine twine upload a ¦ python3 -m twine upload a ¦ uv publish
poetry publish ¦ docker push a ¦ docker buildx build --push . ¦ gh pr create ¦ gh -R a/b release create v1
gh api -X DELETE a ¦ cd CHECKOUT ¦ cat CHECKOUT/a ¦ git -C CHECKOUT status ¦ cat ../../../app/a
cd /tmp/t && ls app/a ¦ PYTHONPATH=a:CHECKOUT pytest ¦ ruff --config=CHECKOUT/a ¦ wc < CHECKOUT/a
ls ~/../app ¦ ls "$HOME/../app" ¦ CHECKOUT/.venv/bin/pytest ¦ cp CHECKOUT/.env . ¦ cat CHECKOUT/$f
cd /tmp/scratch && git config --global a.b c ¦ git config --global --unset a.b ¦ git maintenance start
echo 'open ¦ echo "open ¦ echo $(ls ¦ ls ) ¦ ls > ¦ $PROGRAM a ¦ eval "$CODE" ¦ cat a | sh
""")
STRAY_WRITES = table(r"""
echo a > /etc/a ¦ echo a >> ~/.profile ¦ ls 2>../a ¦ ls | tee -a CHECKOUT/a ¦ cp a /opt/ ¦ cp -t /opt a
mv CHECKOUT/a . ¦ rm -rf ~ ¦ rm -rf /tmp/t ¦ rm -rf /tmp/* ¦ rm -rf ../run_b ¦ touch /a ¦ rm ~/$name
sed -i s/a/b/ /etc/a ¦ cd /etc && touch a ¦ sh -c 'ls > /a' ¦ sh -c ls > /a ¦ (ls) > /a ¦ sudo tee /etc/a
rm -rf .foundry ¦ echo a > .git ¦ D=/etc; rm $D/a ¦ env -C /etc rm a ¦ touch /a; echo 'open
""")


@pytest.mark.parametrize("line", EVERYDAY)
def test_everyday_commands_ask_only_at_low(line):
    assert row(run(line)) == ORDINARY


READS = table(r"""
cat a ¦ ls -l &>/dev/null ¦ grep -r "git push" . ¦ rg -n a | head ¦ sed -n 1,20p a ¦ find . -name a
git status ¦ git diff main ¦ git log --grep push ¦ cd src && wc -l a ¦ cat WORKTREE/a ¦ ls CHECKOUT-old
""")
NO_READS = table(r"""
cat a > b ¦ ./cat a ¦ sed -n 1p -i a ¦ sed -n '1w b' a ¦ find . -delete ¦ rg --pre=./x a ¦ git diff --output=a
git -c diff.external=x diff ¦ cat $(make)
""")


@pytest.mark.parametrize("line", READS + NO_READS)
def test_a_plain_read_never_asks(line):
    assert row(run(line)) == (FREE if line in READS else ORDINARY)


@pytest.mark.parametrize("line", RISKS)
def test_risky_and_unreadable_commands_ask_below_high(line):
    assert row(run(line)) == RISKY


@pytest.mark.parametrize("line", STRAY_WRITES)
def test_commands_that_plainly_write_elsewhere_are_denied(line):
    assert row(run(line)) == DENIED


@pytest.mark.parametrize(
    ("expected", "lines"),
    [
        (FREE, "npm run x ¦ CI=1 timeout 9 npm run x 2>&1 ¦ bash -lc 'npm run x' ¦ git push origin a"),
        (FREE, "make && git tag v1 > /var/a ¦ cd WORKTREE && make && git tag v1 > /var/a ¦ ruff check 'a b'"),
        (ORDINARY, "npm runner ¦ npm run x | tee ¦ npm run $(id) ¦ ruff check 'a b' c ¦ make"),
        (RISKY, "npm run x && git push ¦ sudo npm run x ¦ git push ¦ cd CHECKOUT && ruff check 'a b'"),
        (DENIED, "npm run x > /var/a"),
    ],
)
def test_configured_commands_match_whole_and_prefixes_one_part(expected, lines):
    commands = {"tag": "make && git tag v1 > /var/a", "lint": ("ruff", "check", "a b")}
    for line in table(lines):
        assert row(run(line), allow=("npm run", "git push origin", ""), commands=commands) == expected, line


@pytest.mark.parametrize(
    ("expected", "paths"),
    [
        (FREE, "src/a ¦ WORKTREE/src/a ¦ /tmp/a ¦ /dev/null"),
        (DENIED, "a ¦ src/../a ¦ src/ci/a ¦ .foundry/a ¦ .git ¦ /etc/a ¦ /tmpfile ¦ CHECKOUT/src/a ¦ ~/a"),
        (DENIED, "../run_b/src/a ¦ ../../lib-2e/run_c/a ¦ /tmp/main/.git/config ¦ WORKTREE-2/src/a"),
    ],
)
def test_writes_stay_inside_the_boundary_or_a_temp_folder(expected, paths):
    for path in table(paths):
        assert row(Action("write", path), writes=("src/",), protected=("ci/",)) == expected, path


def test_a_temp_folder_inside_the_home_folder_is_still_one():
    assert row(Action("write", "~/tmp/a"), place=replace(PLACE, temp_dirs=(f"{HOME}/tmp",))) == FREE


def test_commands_meet_the_boundary_only_where_they_plainly_write():
    assert row(run("pytest > /tmp/out"), writes=()) == ORDINARY
    assert row(run("pytest > out"), writes=()) == DENIED
    assert row(run("cp /tmp/a specs; rm -r specs"), writes=("specs/",)) == ORDINARY


def test_a_denial_says_where_to_write():
    assert verdict(Action("write", "a.py"), writes=("specs/",)).reason == (
        f"a.py is outside the agent's boundary; write only to specs/ in {WORKTREE}, or to a temp file."
    )
    assert "read-only" in verdict(Action("write", "a.py"), writes=()).reason


def test_reads_ratings_folders_and_other_tools_follow_the_table():
    assert row(Action("read", f"{CHECKOUT}/a")) == FREE
    assert row(Action("other", "Fetch a page")) == row() == ORDINARY
    assert row(run("ls", rated_high=True)) == row(Action("other", "Deploy", rated_high=True)) == RISKY
    assert row(run("cd src && ls", rated_high=True), allow=("ls",)) == FREE
    assert row(run("ls", cwd=CHECKOUT), allow=("ls",), commands={"test": "ls"}) == RISKY
    assert row(Action("read", "a"), Action("write", "/a"), run("ls")) == DENIED


def test_symlinks_are_judged_by_where_they_lead(tmp_path):
    root = tmp_path.resolve()
    checkout, worktree = root / "app", root / "trees" / "run_a"
    (checkout / "src").mkdir(parents=True)
    worktree.mkdir(parents=True)
    (worktree / "link").symlink_to(checkout / "src")
    place = replace(PLACE, checkout=str(checkout), worktree=str(worktree))

    def resolved(action):
        return {path: os.path.realpath(path) for path in paths_named([action], place)}

    write = Action("write", "link/../a")
    cases = {write: DENIED, run("cat link/a"): RISKY, run("rm link/a"): DENIED, run("rm link"): ORDINARY}
    for action, expected in cases.items():
        assert row(action, place=place, real_paths=resolved(action)) == expected, action
    request = PermissionRequested("1", (write, run("touch b")), resolved(write))
    assert written_paths(request, place) == (str(checkout / "a"),)


def test_a_description_hides_nothing():
    actions = [run("ls\r\x1b[2K\nrm a", cwd="/b", rated_high=True), Action("write", "a")]
    assert describe(actions) == "Run in /b (rated high risk): ls\\r\\x1b[2K\n    rm a\nWrite: a"


@pytest.mark.parametrize("opener", ["(", "$(", '"${a:-', "eval ", "env ", "find -exec "])
def test_endless_nesting_asks(opener):
    assert row(run(opener * 2000 + "ls")) == RISKY


STRICTNESS = ["allow", "ask", "deny"].index
known_lines = st.sampled_from(EVERYDAY + RISKS + STRAY_WRITES)
tokens = st.sampled_from([*" \n\0'\"\\`$(){}<>|&;#~=*[/", "<<", "..", "sh -c ", "cd ", "rm ", "git ", "cp "])
any_lines = st.lists(tokens | known_lines | st.text(max_size=3), max_size=12).map("".join)


@given(st.sampled_from(["command", "write"]), any_lines, st.none() | any_lines)
def test_any_text_gets_a_verdict_and_higher_autonomy_is_never_stricter(kind, subject, cwd):
    action = Action(kind, subject, cwd=cwd)
    assert row(action) in (FREE, ORDINARY, RISKY, DENIED)
    assert all(path.startswith("/") and "\0" not in path for path in paths_named([action], PLACE))


@given(known_lines, any_lines)
def test_adding_a_part_never_loosens_a_verdict(line, more):
    before, after = row(run(line)).split(), row(run(f"{line}\n{more}")).split()
    assert all(STRICTNESS(new) >= STRICTNESS(old) for old, new in zip(before, after, strict=True))
