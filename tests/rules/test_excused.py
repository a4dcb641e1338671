import pytest

from foundry.rules.excuses import excused

IDS = [
    "tests/test_a.py::TestCart::test_total[1.5]",
    "tests/test_a.py::TestCart::test_total[a::b]",
    "tests/test_a.py::TestCart::test_totals",
    "tests/test_a.py::test_twin",
    "tests/test_b.py::test_twin",
    "web/a.test.js::the cart::adds two items",
    "p::TestSum[empty]",
]


@pytest.mark.parametrize(
    ("name", "covered"),
    [
        (IDS[1], [1]),
        ("tests/test_a.py", [0, 1, 2, 3]),
        ("tests/test_a.py::TestCart", [0, 1, 2]),
        ("tests/test_a.py::TestCart::test_total", [0, 1]),
        ("tests/test_a.py::test_total", [0, 1]),
        ("tests.test_a.TestCart.test_total", [0, 1]),
        (" TestCart.test_total ", [0, 1]),
        ("test_total", [0, 1]),
        ("test_total[1.5]", [0]),
        ("test_b.py::test_twin", [4]),
        ("the cart > adds two items", [5]),
        ("a.test.js the cart adds two items", [5]),
        ("p/TestSum", [6]),
        ("TestSum/empty", [6]),
        ("test_twin", []),
        ("tests/test_a.py::TestCar", []),
        ("items", []),
        ("tests/", [0, 1, 2, 3, 4]),
        ("test", []),
        ("", []),
        ("::", []),
    ],
)
def test_a_name_covers_these_ids(name, covered):
    assert excused(IDS, [(name, "why")]) == {IDS[at]: "why" for at in covered}


def test_the_last_reason_holds_and_an_empty_one_excuses_nothing():
    excuses = [(IDS[3], "first"), (IDS[3], "last"), (IDS[3], ""), (IDS[4], " \n")]
    assert excused(IDS, excuses) == {IDS[3]: "last"}


def test_each_of_many_ids_may_have_its_own_excuse():
    reasons = {f"tests/test_{n % 100}.py::TestA::test_{n}[x]": str(n) for n in range(50_000)}
    assert excused(reasons, ((f"TestA.test_{n}", n) for n in reasons.values())) == reasons
