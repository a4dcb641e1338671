import pytest

from foundry.events.values import Change
from foundry.workspace.gates import BUILTIN_GATES, GateContext, run_gate


@pytest.fixture
def judge(repo):
    repo.write({"good.json": "\ufeff{}", "bad.json": "[NaN]", "blank": " \n", "../outside": "x"})
    (repo.path / "link").symlink_to("../outside")

    def judge(gate, changed=(), this_round=None, gates=BUILTIN_GATES, **envelope):
        changes, round_changes = (
            tuple(Change(path, "deleted") for path in paths) for paths in (changed, this_round or changed)
        )
        context = GateContext(repo.path, envelope, changes, round_changes, changes, lambda path: None)
        return run_gate(gate, gates, context)

    return judge


@pytest.mark.parametrize("gate", ["artifacts_exist", "files_non_empty"])
def test_an_artifact_must_be_a_real_path_inside_the_worktree(judge, repo, gate):
    bad = [str(repo.path / "README.md"), "../outside", "", ".", "link", "missing", ".git", "a\0"]
    result = judge(gate, artifacts=["./README.md", *bad])
    assert [check.ok for check in result.checks] == [True] + [False] * len(bad)
    assert not judge(gate).passed


def test_content_is_examined(judge):
    assert not judge("files_non_empty", artifacts=["blank"]).passed
    assert judge("json_parses", artifacts=["good.json", "README.md"]).passed
    assert not judge("json_parses", artifacts=["bad.json"]).passed
    assert not judge("json_parses", artifacts=["README.md"]).passed


def test_a_deletion_is_a_change_and_nothing_is_not(judge):
    assert judge("changes_made", ["a"]).passed
    assert not judge("changes_made").passed


@pytest.mark.parametrize(
    ("claims", "passed"), [(["./b"], True), (["a", "b"], True), (["a"], False), (["b", "c"], False)]
)
def test_claims_must_cover_this_round_and_be_true(judge, claims, passed):
    assert judge("diff_matches_claims", ["a", "b"], ["b"], changed_files=claims).passed is passed


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize(("met", "blocking"), [(True, []), (False, []), (True, ["a bug"])])
def test_a_verdict_must_follow_from_the_findings(judge, approved, met, blocking):
    findings = [{"requirement": "works", "met": met}]
    result = judge("verdict_consistent", approved=approved, findings=findings, blocking=blocking)
    assert result.passed == (approved == (met and not blocking))


def test_a_gate_that_is_unknown_or_raises_has_failed(judge):
    unknown, raising = judge("nope"), judge("mine", gates={"mine": lambda context: 1 / 0})
    assert not unknown.passed and "no such gate" in unknown.checks[0].note
    assert not raising.passed and "ZeroDivisionError" in raising.checks[0].note
