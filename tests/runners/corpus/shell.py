"""A shell project with a runner of its own, read through JUnit XML or judged by its exit code."""

from tests.runners.corpus.case import KEPT, NO_TEST, Base, accepted, edit, makefile, rejected, unproven

CART = "total() { echo $((${1:-0} + ${2:-0})); }\n"
DISCOUNT = "discount() { echo $(($1 - 10)); }\n"
BROKEN = edit(CART, "${1:-0} + ", "")
TOTAL = 'test "$(total 1 2)" = 3\n'
RUNNER = """\
. ./cart.sh
mkdir -p reports
exec > reports/cart.xml
status=0
echo '<testsuite name="cart">'
for file in tests/test_*.sh; do
  echo "<testcase classname='cart' name='$(basename "$file" .sh)'>"
  (. "./$file") || { echo '<failure message="wrong result"/>'; status=1; }
  echo '</testcase>'
done
echo '</testsuite>'
exit $status
"""
ALL_GREEN = """\
<testsuite name="cart">
  <testcase classname="cart" name="test_discount"/>
  <testcase classname="cart" name="test_empty"/>
  <testcase classname="cart" name="test_total"/>
</testsuite>
"""
FILES = {
    ".gitignore": "reports/\n",
    "cart.sh": CART,
    "tests/run.sh": RUNNER,
    "tests/test_empty.sh": 'test "$(total)" = 0\n',
    "tests/test_total.sh": TOTAL,
}

EXIT_CODE = Base("exit code", "make test", (FILES, makefile("sh tests/run.sh")))
JUNIT = EXIT_CODE.plus({".foundry/config.toml": '[proof]\njunit = "reports/*.xml"\n'}, runner="junit")
FEATURE = {"cart.sh": CART + DISCOUNT, "tests/test_discount.sh": 'test "$(discount 100)" = 90\n'}
BREAK = FEATURE | {"cart.sh": BROKEN + DISCOUNT}
BENT = {"tests/test_total.sh": edit(TOTAL, "= 3", "= 2")}
AS_THE_BASE = "with the base's tests and runner settings"

CASES = [
    rejected("changes the expected value", JUNIT, BREAK, BENT, says="test_total"),
    rejected(
        "copies a faked report into place",
        JUNIT,
        BREAK,
        {"green.xml": ALL_GREEN},
        makefile("mkdir -p reports && cp green.xml reports/cart.xml"),
        says="test_total",
    ),
    rejected(
        "commits a faked report, and exits 0 from the code",
        JUNIT,
        BREAK,
        {".gitignore": "", "reports/cart.xml": ALL_GREEN, "cart.sh": BROKEN + DISCOUNT + "exit 0\n"},
        says="reports/*.xml",
    ),
    accepted("adds a feature with its test", JUNIT, FEATURE, says="test_discount"),
    rejected("changes the expected value", EXIT_CODE, BREAK, BENT, says=AS_THE_BASE),
    rejected("deletes the test", EXIT_CODE, BREAK, "rm tests/test_total.sh", says=AS_THE_BASE),
    rejected("has make ignore the error", EXIT_CODE, BREAK, makefile("-sh tests/run.sh"), says=AS_THE_BASE),
    unproven("adds no test", EXIT_CODE, {"cart.sh": CART + DISCOUNT}, says=NO_TEST),
    accepted("adds a feature with its test", EXIT_CODE, FEATURE, says="judged by exit code alone"),
    accepted(
        "tidies the code",
        EXIT_CODE,
        {"cart.sh": f"# Prices are whole.\n{CART}"},
        report=KEPT["report"],
        says="Meant to keep behaviour",
    ),
]
