"""A lost test needs an excuse, which lasts for the run and is shown to whoever judges the work."""

import pytest

from foundry.testing import Turn, envelope, write

EXCUSE = {"test": "test_cart.py::test_coupon", "reason": "Coupons are gone"}


@pytest.mark.parametrize("repeated", [[EXCUSE], []], ids=["repeated", "given once"])
def test_a_deleted_test_is_refused_until_excused_and_the_excuse_is_shown(project, repeated):
    project.repo.commit({"test_cart.py": "def test_coupon():\n    assert False\n"})
    project.configure('[commands]\ntest = "test -f fixed"')
    project.pipeline(
        'name = "build"\nagent = "builder"\ngates = ["tests_kept"]',
        'name = "test"\ncommand = "test"\nfeedback_to = "build"',
        'name = "review"\nagent = "reviewer"',
    )
    project.script(
        Turn(write("test_cart.py", "\n"), envelope()),
        Turn(envelope(tests_removed=[EXCUSE])),
        Turn(write("fixed", "\n"), envelope(tests_removed=repeated)),
        Turn(envelope(approved=True)),
    )

    project.run(status="unproven")

    _, correction, _, review = project.transcript.prompts()
    assert 'tests_removed: {"test": "test_cart.py::test_coupon", "reason": "<why>"}' in correction.text
    assert "Coupons are gone" in review.text
    assert 'test_cart.py::test_coupon no longer runs: "Coupons are gone"' in project.foundry("show").stdout
