"""Which of the files that an agent's commands leave are work."""

import pytest

from tests.support.worktrees import READ_ONLY, Bench, kinds

OUTPUT = (
    *("junit.xml", "reports/junit.xml", "coverage.json", "lcov.info", "pkg/cover.out", "nosetests.xml"),
    *("web/coverage/index.html", "web/coverage/lcov.info", ".nyc_output/a.json", "test-results/a/b.png"),
    *("target/CACHEDIR.TAG", "target/debug/x"),
)
WORK = ("tests/data/junit.xml", "pkg/testdata/coverage.xml", "coverage/__init__.py", "src/target/mod.rs")


def touching(*paths):
    return "\n".join(f"mkdir -p \"$(dirname '{path}')\"; echo x > '{path}'" for path in paths)


def committed(bench):
    bench.commit_work()
    return set(bench.git("diff", "--name-only", "main", "HEAD").splitlines())


def test_reports_are_left_out_but_fixtures_and_source_of_the_same_name_are_not(repo):
    bench = Bench(repo)
    assert kinds(bench.turn(touching(*OUTPUT, *WORK)).changed).keys() == set(WORK)
    assert committed(bench) == set(WORK)


def test_a_read_only_agent_may_leave_reports(repo):
    writes = Bench(repo).turn(touching(*OUTPUT), READ_ONLY)
    assert writes.changed + writes.undone == ()


def test_output_that_is_tracked_or_written_with_an_edit_tool_is_work(repo):
    repo.commit({"lcov.info": "old"})
    bench, edited = Bench(repo), ("junit.xml", "web/coverage/index.html")
    bench.turn(touching(*OUTPUT), written=edited)
    bench.turn(touching(*OUTPUT))
    assert committed(bench) == {"lcov.info", *edited}


@pytest.mark.parametrize("ignored", [False, True])
def test_a_package_added_to_a_tracked_node_modules_is_work_unless_it_is_ignored(repo, home, ignored):
    repo.commit({"[a]/node_modules/old/index.js": ""})
    if ignored:
        (home / "excludes").write_text("node_modules\n")
        repo.git("config", "core.excludesFile", str(home / "excludes"))
    bench, added = (
        Bench(repo),
        {"[a]/node_modules/new/index.js", "[a]/node_modules/new/node_modules/b/index.js"},
    )
    bench.turn(touching(*added, "node_modules/c/index.js", "[a]/node_modules/new/__pycache__/d.pyc"))
    assert committed(bench) == (set() if ignored else added)
