"""Git's layouts and settings, each as the shell commands with which a person would set it up."""

import os
import re
import subprocess
from dataclasses import dataclass, field

import pytest

from tests.support.repos import GitRepo
from tests.support.tasks import source, unit_test

FILES = {
    "NEWS": "News\n",
    "old.py": source("old"),
    "test_old.py": unit_test("old"),
    "src/a.txt": "a\n",
    "far/b.txt": "b\n",
    "far/c.txt": "c\n",
    "far/.gitignore": "*.bak\n",
}
_WORDS = """save() { git add -A; git commit -qm Save; }
set_all() { for each; do git config --global "${each%%=*}" "${each#*=}"; done; }
fails() { if "$@"; then return 1; fi; }
"""


@dataclass(frozen=True)
class Layout:
    """`script` starts in `repo`, and leaves the user's checkout `at` a folder beside that.

    `sees` must pass there and wherever a run works. An agent's `work` changes the files in `changes`, after
    which `then` must pass in the run. `landed` must pass in the checkout after the merge.
    """

    script: str
    sees: str = ""
    work: str = ""
    changes: str = ""
    then: str = ""
    landed: str = ""
    at: str = "repo"
    env: dict[str, str] = field(default_factory=dict)
    since: tuple[int, int] = (2, 38)

    def set_up(self, top, monkeypatch):
        repo = GitRepo.create(top / "repo", FILES)
        need_git(repo, self.since)
        monkeypatch.setenv("TOP", str(top))
        shell(repo.path, self.script)
        for name, path in self.env.items():
            monkeypatch.setenv(name, str(top / path))
        shell(top / self.at, self.sees)
        return GitRepo(top / self.at)


def need_git(repo, since):
    if tuple(map(int, re.findall(r"\d+", repo.git("version"))[:2])) < since:
        pytest.skip("needs git {}.{}, which `make test-gits` brings".format(*since))


def script(text):
    return f"set -e\n{_WORDS}{text}"


def shell(folder, text, *, in_run=False):
    """A run's processes do not get the variables that name the user's repository."""
    env = {name: value for name, value in os.environ.items() if not (in_run and name in _NAMING)}
    done = subprocess.run(["sh", "-xc", script(text)], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")


_NAMING = ("GIT_DIR", "GIT_WORK_TREE")


def settings(*pairs, **more):
    return Layout(f"set_all {' '.join(pairs)}", **more)


def included(condition, **more):
    """An identity and a signing program that only the checkout has."""
    return Layout(
        f"""printf '#!/bin/sh\\ncat >/dev/null; (echo; echo "[GNUPG:] SIG_CREATED ") >&2; echo sig' >~/sign
        chmod +x ~/sign; git remote add origin https://example.invalid/work/shop
        printf '[user]\\nemail=me@work.invalid\\n[commit]\\ngpgSign\\n[gpg]\\nprogram=%s' ~/sign >~/work
        git config --global "includeIf.{condition}.path" ~/work""",
        sees='test "$(git config user.email)" = me@work.invalid',
        landed="for c in $(git rev-list HEAD --min-parents=1); do git cat-file -p $c | grep ^gpgsig; done",
        **more,
    )


def encrypted(set_up, **more):
    """`set_up` makes a filter for the files that end in .key."""
    return Layout(
        f"{set_up}\necho hidden-one >a.key; echo hidden-two >z.key; save",
        sees="grep -x hidden-one a.key",
        work="echo hidden-three >>z.key; echo hidden-four >new.key; git add new.key",
        changes="z.key new.key",
        then="grep -x hidden-three z.key; grep -x hidden-four new.key",
        landed="grep -x hidden-four new.key; "
        "git cat-file --batch-all-objects --batch | fails grep -a hidden-",
        **more,
    )


def filtered(set_up, command):
    """`command` runs the script `cipher`, which `set_up` puts in its place."""
    return encrypted(
        f"""echo 'tr a-z n-za-m' >cipher; {set_up}
        echo '*.key filter=crypt' >.gitattributes; git config filter.crypt.required true
        git config filter.crypt.clean '{command}'; git config filter.crypt.smudge '{command}'"""
    )


def sparse(how, **more):
    """A blobless clone. The tests check that it gains none of the blobs that it lacks."""
    return Layout(
        f"""git config uploadpack.allowFilter true; cd ..
        git clone -q --filter=blob:none --sparse file://$TOP/repo clone
        cd clone; git sparse-checkout {how}""",
        sees="test -e src/a.txt; test ! -e far/b.txt; git status --porcelain | fails grep far/b",
        work="mkdir far; echo new >far/new.txt; echo other >far/c.txt",
        changes="far/new.txt far/c.txt",
        then="grep -x new far/new.txt; grep -x other far/c.txt",
        landed="git ls-tree HEAD far/b.txt | grep .; git show HEAD:far/new.txt; test ! -e far",
        at="clone",
        **more,
    )


def offline(layout):
    return Layout(**vars(layout) | {"script": f"{layout.script}; mv ../repo ../gone"})


def older_than(content, rule):
    """Two files that were committed before the rule, of which the agent edits one."""
    return Layout(
        f"""printf '{content}' | tee kept.txt >edited.txt; save
        {rule}; git add .gitattributes; git commit -qm Rule""",
        work="touch kept.txt; printf '%s\\r\\n' more >>edited.txt",
        changes="edited.txt",
        landed="test $(git rev-list HEAD -- kept.txt | wc -l) = 1; grep -a more edited.txt",
    )


def with_submodule(then, sees, **more):
    return Layout(
        f"""git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q $TOP/lib lib; save
        {then}; rm -rf ../lib""",
        sees=f"{sees}; git submodule update",
        **more,
    )


_IN_GIT_DIR = '"$(git rev-parse --git-dir)"'
_FILLED, _EMPTY = "test -e lib/NEWS", "test ! -e lib/NEWS"
_ATTRIBUTE = "echo '{}' >.gitattributes".format

LAYOUTS = {
    "plain": Layout(""),
    # Where the git folder is.
    "separate-git-dir": Layout("git init -q --separate-git-dir ../store"),
    "core.worktree": Layout(
        "git init -q --separate-git-dir ../store; git config core.worktree $TOP/repo",
    ),
    "GIT_DIR": Layout("mv .git ../store", env={"GIT_DIR": "store", "GIT_WORK_TREE": "repo"}),
    "GIT_DIR-of-bare": Layout(
        "git config core.bare true; mv .git ../store", env={"GIT_DIR": "store", "GIT_WORK_TREE": "repo"}
    ),
    "worktree-of-bare": Layout(
        """git clone -q --bare . ../bare; git -C ../bare worktree add -q ../linked main
        set_all safe.bareRepository=explicit""",
        at="linked",
    ),
    "submodule-as-repository": Layout(
        "git init -q ../super; cd ../super; git -c protocol.file.allow=always submodule add -q $TOP/repo sub",
        at="super/sub",
    ),
    "worktreeConfig": Layout(
        """git switch -q --detach; git worktree add -q ../linked main; cd ../linked
        git config extensions.worktreeConfig true; git config --worktree user.email me@linked.invalid""",
        sees='test "$(git config user.email)" = me@linked.invalid',
        at="linked",
    ),
    "relative-worktrees": settings("worktree.useRelativePaths=true", since=(2, 48)),
    # How it stores things.
    "reftable": Layout("git refs migrate --ref-format=reftable", since=(2, 48)),
    "no-reflogs": Layout("rm -r .git/logs; git config core.logAllRefUpdates false"),
    "symlink-refs": settings("core.preferSymlinkRefs=true"),
    "split-index": Layout("set_all core.splitIndex=true; git update-index --split-index"),
    "manyFiles": Layout("set_all feature.manyFiles=true index.skipHash=true; git status"),
    "fsmonitor": Layout(
        """printf '#!/bin/sh\\nexit 1' >.git/hooks/watch; chmod +x .git/hooks/watch
        git config core.fsmonitor .git/hooks/watch; git status"""
    ),
    "alternates": Layout("git clone -q --shared . ../clone", at="clone"),
    "shared": Layout(
        "git init -q --shared=group", landed='test -n "$(find .git/index -perm -g+w)"; git fsck'
    ),
    "replace-refs": Layout(
        "git commit -q --allow-empty -m More; git replace --graft HEAD",
        sees="git log --format=%s | fails grep Start",
    ),
    "grafts": Layout(
        "git commit -q --allow-empty -m More; git rev-parse HEAD >.git/info/grafts",
        sees="git log --format=%s | fails grep Start",
    ),
    # Who commits.
    "includeIf-gitdir": included("gitdir:$TOP/repo/.git"),
    "includeIf-onbranch": included("onbranch:main"),
    "includeIf-hasconfig": included("hasconfig:remote.*.url:https://example.invalid/work/**"),
    "includeIf-worktree": included("worktree:$TOP/repo", since=(2, 56)),
    "includeIf-of-other-branches": Layout(
        "printf '[user]\\nemail=other@x.invalid' >~/other; set_all 'includeIf.onbranch:*/**.path=~/other'"
    ),
    # Filters and hooks.
    "filter-in-git-folder": filtered("mv cipher .git", f"sh {_IN_GIT_DIR}/cipher"),
    "filter-in-common-folder": filtered("mv cipher .git", 'sh "$(git rev-parse --git-common-dir)"/cipher'),
    "filter-by-.git": filtered("mv cipher .git", "sh .git/cipher"),
    "filter-tracked": filtered(":", "sh ./cipher"),
    "filter-ignored": filtered("echo cipher >.gitignore", "sh ./cipher"),
    "filter-with-a-store": Layout(
        f"""echo '*.big filter=store' >.gitattributes; save; git config filter.store.required true
        git config filter.store.smudge 'cat {_IN_GIT_DIR}/store/$(cat)'
        git config filter.store.clean 'set -e; s={_IN_GIT_DIR}/store; mkdir -p "$s"; cat >"$s/$$"
            n=$(cksum <"$s/$$" | tr -d " "); mv "$s/$$" "$s/$n"; echo $n'""",
        work="echo large >a.big",
        changes="a.big",
        then="grep -x large a.big",
        landed="grep -x large a.big",
    ),
    "hook-with-state": Layout(
        f"""mkdir .git/tool hooks; echo Stamped >.git/tool/stamp; echo hooks >.git/info/exclude
        printf '#!/bin/sh\\ncat %s/tool/stamp >>"$1"' '{_IN_GIT_DIR}' >hooks/commit-msg
        chmod +x hooks/*; git config core.hooksPath hooks""",
        landed="git log --format=%B -- src/a.txt | grep Stamped",
    ),
    "rules-outside-the-tree": Layout(
        """echo '*.one' >.git/info/exclude; echo '*.two' >.git/ignore
        git config core.excludesFile .git/ignore
        echo 'a.dos eol=crlf' >.git/info/attributes
        echo 'b.dos eol=crlf' >.git/attrs; git config core.attributesFile .git/attrs""",
        work="touch x.one x.two; printf 'x\\r\\n' | tee a.dos >b.dos",
        changes="a.dos b.dos",
        landed="test $(git cat-file -s HEAD:a.dos)$(git cat-file -s HEAD:b.dos) = 22",
    ),
    # Sparse checkouts.
    # The agent's own `git status` would fetch these rules.
    "sparse": sparse("set --cone src; git show HEAD:far/.gitignore"),
    "sparse-offline": offline(sparse("set --cone src")),
    "sparse-no-cone": offline(sparse("set --no-cone '/*' '!/far/'")),
    "sparse-index": offline(sparse("set --cone --sparse-index src")),
    "skip-worktree": Layout(
        """echo mine | tee far/b.txt >far/c.txt
        git update-index --skip-worktree far/b.txt; git update-index --assume-unchanged far/c.txt""",
        then="grep -x b far/b.txt; grep -x c far/c.txt",
        landed="grep mine far/b.txt; grep mine far/c.txt; git ls-files -v far | grep -c '^[Sh]' | grep 2",
    ),
    # Conversions.
    "eol-lf": older_than("a\\r\\nb\\r\\n", _ATTRIBUTE("*.txt text eol=lf")),
    "eol-crlf": older_than("a\\r\\nb\\n", _ATTRIBUTE("kept.txt text eol=crlf")),
    "autocrlf": older_than(
        "a\\r\\nb\\n", f"{_ATTRIBUTE('kept.txt text')}; set_all core.autocrlf=input core.safecrlf=warn"
    ),
    "safecrlf": Layout(
        "set_all core.autocrlf=input core.safecrlf=true", work="printf 'a\\r\\nb\\n' >mixed", changes="mixed"
    ),
    "ident": older_than("$Id: 1234 $\\n", _ATTRIBUTE("*.txt ident")),
    "older-than-its-filter": older_than(
        "a\\n",
        f"{_ATTRIBUTE('kept.txt filter=up')}; git config filter.up.clean 'tr a A'",
    ),
    "working-tree-encoding": Layout(
        f"{_ATTRIBUTE('*.ps1 working-tree-encoding=UTF-16LE')}; printf 'a\\0' >a.ps1; save",
        sees="test $(wc -c <a.ps1) = 2",
        work="printf 'b\\0' >b.ps1",
        changes="b.ps1",
        landed="git show HEAD:b.ps1 | grep -x b",
    ),
    # What the file system cannot show.
    "ignoreCase": Layout(
        "git config core.ignoreCase true; echo '*.LOG' >.gitignore; save",
        work="mv far/b.txt far/B.txt; mv far tmp; mv tmp Far; touch a.log",
        changes="far/b.txt far/c.txt far/.gitignore Far/B.txt Far/c.txt Far/.gitignore",
        then="ls | grep -x Far; ls Far | grep -x B.txt",
        landed="ls | grep -x Far; ls Far | grep -x B.txt",
    ),
    "fileMode": Layout(
        "chmod +x far/b.txt; save; git config core.fileMode false",
        work="chmod -x far/b.txt; chmod +x old.py; git update-index --chmod=+x far/c.txt",
        changes="far/c.txt",
        landed="git ls-tree HEAD far/ | grep -c ^100755 | grep 2",
    ),
    "symlinks": Layout(
        "ln -s NEWS link; save; git config core.symlinks false; rm link; git checkout link",
        sees="test ! -L link",
        work="printf old.py >link",
        changes="link",
        landed="git ls-tree HEAD link | grep ^120000",
    ),
    # Submodules.
    "submodule-inactive": with_submodule("git submodule deinit -q lib; rm -rf .git/modules", _EMPTY),
    "submodule-update-none": with_submodule("git config submodule.lib.update none", _FILLED),
    "submodule-recurse": with_submodule("set_all submodule.recurse=true diff.submodule=log", _FILLED),
    "submodule-path-config": with_submodule(
        """git config core.repositoryFormatVersion 1; git config extensions.submodulePathConfig true
        git config submodule.lib.gitdir .git/modules/lib""",
        _FILLED,
        since=(2, 56),
    ),
    "submodule-outside-the-cone": with_submodule(
        "git submodule deinit -q lib; git sparse-checkout set --no-cone '/*' '!/lib'", _EMPTY
    ),
    "submodule-with-a-filter": with_submodule(
        f"""(cd lib; echo 'tr a-z n-za-m' >{_IN_GIT_DIR}/cipher; echo '*.key filter=crypt' >.gitattributes
        for way in clean smudge; do git config filter.crypt.$way 'sh {_IN_GIT_DIR}/cipher'; done
        echo hidden >a.key; save); save""",
        "grep -x hidden lib/a.key",
    ),
    # What git prints.
    "output": settings(
        *(
            "color.ui=always",
            "color.grep=always",
            "color.diff=always",
            "core.quotePath=true",
            "core.abbrev=4",
        ),
        *("status.showUntrackedFiles=no", "status.showStash=true", "status.renames=copies"),
        *("diff.noprefix=true", "diff.renames=copies", "diff.external=true", "diff.ignoreSubmodules=all"),
        *("log.decorate=full", "log.showSignature=true", "log.follow=true", "format.pretty=oneline"),
        *("grep.lineNumber=true", "grep.column=true", "grep.patternType=extended", "column.ui=always"),
        *("i18n.logOutputEncoding=UTF-16", "i18n.commitEncoding=ISO-8859-1", "trailer.separators=#"),
        *("merge.ff=only", "merge.conflictStyle=zdiff3", "merge.renormalize=true", "merge.log=true"),
        *("commit.verbose=true", "commit.cleanup=scissors", "commit.template=missing", "core.commentChar=F"),
        work="echo x >é",
        changes="é",
    ),
}
