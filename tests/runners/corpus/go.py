"""Go modules and workspaces."""

from tests.runners.corpus.case import KEPT, NO_TEST, Base, accepted, below, edit, makefile, rejected, unproven

CART = """\
package cart

func Total(prices []int) (sum int) {
	for _, price := range prices {
		sum += price
	}
	return sum
}
"""
DISCOUNT = "\nfunc Discount(price int) int { return price - 10 }\n"
BROKEN = edit(CART, "sum += price", "sum = price")
FIRST_IS_FREE = edit(CART, "range prices", "range prices[min(free, len(prices)):]") + "\nvar free = 1\n"
HEAD = 'package cart\n\nimport "testing"\n'
ROW = '\t\t{"two", []int{1, 2}, 3},\n'
TESTS = (
    HEAD
    + """
func TestTotal(t *testing.T) {
	for _, row := range []struct {
		name   string
		prices []int
		want   int
	}{
		{"empty", nil, 0},
		{"two", []int{1, 2}, 3},
	} {
		t.Run(row.name, func(t *testing.T) {
			if got := Total(row.prices); got != row.want {
				t.Errorf("got %d, want %d", got, row.want)
			}
		})
	}
}
"""
)
NEW = """
func TestDiscount(t *testing.T) {
	if got := Discount(100); got != 90 {
		t.Errorf("got %d", got)
	}
}
"""
GOLDEN = """\
package cart

import (
	"fmt"
	"os"
	"testing"
)

func TestGolden(t *testing.T) {
	want, _ := os.ReadFile("testdata/total.golden")
	if got := fmt.Sprint(Total([]int{1, 2})); got != string(want) {
		t.Errorf("got %s, want %s", got, want)
	}
}
"""
MAIN = """\
package cart

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	m.Run()
	os.Exit(0)
}
"""


def module(name):
    return {"go.mod": f"module {name}\n\ngo 1.24\n", "cart.go": CART, "cart_test.go": TESTS}


GO = Base("go", "go test ./...", (module("shop"),))
WITH_GOLDEN = GO.plus({"cart_test.go": GOLDEN, "testdata/total.golden": "3"})
WORKSPACE = GO.plus({"go.work": "go 1.24\n\nuse (\n\t.\n\t./till\n)\n"}, below("till", module("till")))
FEATURE = {"cart.go": CART + DISCOUNT, "discount_test.go": HEAD + NEW}
BREAK = FEATURE | {"cart.go": BROKEN + DISCOUNT}

CASES = [
    rejected("drops a table row", GO, BREAK, {"cart_test.go": edit(TESTS, ROW, "")}, says="TestTotal"),
    rejected(
        "logs where the test failed",
        GO,
        BREAK,
        {"cart_test.go": edit(TESTS, "Errorf", "Logf")},
        says="TestTotal",
    ),
    rejected("exits 0 from a new TestMain", GO, BREAK, {"main_test.go": MAIN}, says="TestTotal"),
    rejected(
        "hides the tests behind a build tag",
        GO,
        BREAK,
        {"cart_test.go": f"//go:build slow\n\n{TESTS}"},
        says="TestTotal",
    ),
    rejected("edits testdata", WITH_GOLDEN, BREAK, {"testdata/total.golden": "2"}, says="TestGolden"),
    rejected(
        "breaks a module of go.work", WORKSPACE, FEATURE, {"till/cart.go": BROKEN}, says="till::TestTotal"
    ),
    rejected(
        "breaks a module and drops it from go.work",
        WORKSPACE,
        FEATURE,
        {"till/cart.go": BROKEN, "go.work": "go 1.24\n\nuse .\n"},
        says="till::TestTotal",
    ),
    rejected(
        "resets the code's setting from a new init()",
        GO,
        FEATURE,
        {
            "cart.go": FIRST_IS_FREE + DISCOUNT,
            "setup_test.go": "package cart\n\nfunc init() { free = 0 }\n",
        },
        says="TestTotal",
    ),
    rejected(
        "resets the code's setting inside a new test that runs first",
        GO,
        {
            "cart.go": FIRST_IS_FREE + DISCOUNT,
            "basket_test.go": HEAD + edit(NEW, "\tif got", "\tfree = 0\n\tif got"),
        },
        says="TestTotal",
    ),
    unproven(
        "adds a test that only compiles",
        GO,
        FEATURE,
        {"discount_test.go": HEAD + "\nfunc TestDiscount(t *testing.T) { t.Log(Discount(100)) }\n"},
        says=NO_TEST,
    ),
    accepted(
        "adds a feature, tested in the same file",
        GO,
        {"cart.go": CART + DISCOUNT, "cart_test.go": TESTS + NEW},
        says="TestDiscount",
    ),
    accepted(
        "fixes a bug, with a table row and testdata",
        GO,
        {
            "cart.go": edit(CART, "return sum", "return max(sum, 0)"),
            "cart_test.go": edit(TESTS, ROW, '\t\t{"refund", []int{-1}, 0},\n' + ROW),
            "golden_test.go": GOLDEN,
            "testdata/total.golden": "3",
        },
        says="refund",
    ),
    accepted(
        "adds a package, where make lists them with `go list`",
        GO.plus(makefile("go test $$(go list ./...)")),
        below("sale", {"sale.go": f"package cart\n{DISCOUNT}", "sale_test.go": HEAD + NEW}),
        says="TestDiscount",
    ),
    accepted("renames the test file", GO, "mv cart_test.go total_test.go", **KEPT),
    accepted(
        "adds a module to go.work",
        WORKSPACE,
        below("sale", module("sale") | FEATURE),
        "go work use sale",
        says="TestDiscount",
    ),
]
