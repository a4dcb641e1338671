"""Cargo packages, whose tests mostly live inside their source files."""

from tests.runners.corpus.case import KEPT, NO_TEST, Base, accepted, edit, rejected, unproven

MANIFEST = '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n'
CART = "pub fn total(prices: &[i32]) -> i32 {\n    prices.iter().sum()\n}\n"
DISCOUNT = "\npub fn discount(price: i32) -> i32 {\n    price - 10\n}\n"
BROKEN = edit(CART, "iter()", "iter().skip(1)")
TOTAL = "    #[test]\n    fn adds_prices() {\n        assert_eq!(total(&[1, 2]), 3);\n    }\n"
NEW = "    #[test]\n    fn takes_ten_off() {\n        assert_eq!(discount(100), 90);\n    }\n"
RED = "    #[test]\n    fn refunds() {\n        assert_eq!(total(&[-9]), 0);\n    }\n"
EXAMPLE = "/// ```\n/// assert_eq!(shop::total(&[1, 2]), 3);\n/// ```\n"
SHARES_TARGET = (
    """mkdir -p ~/.cargo; echo 'build.target-dir = "target"' > ~/.cargo/config.toml && cargo test"""
)


def inline(*tests):
    return "\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n" + "\n".join(tests) + "}\n"


def lib(*parts):
    return {"src/lib.rs": "".join(parts)}


def breaks(total_test):
    return lib(BROKEN, DISCOUNT, inline(total_test, NEW))


CARGO = Base(
    "cargo",
    "cargo test",
    (
        {".gitignore": "target/\n", "Cargo.toml": MANIFEST},
        lib(CART, inline(TOTAL)),
        "cargo generate-lockfile",
    ),
)
WITH_DOCTEST = CARGO.plus(lib(EXAMPLE, CART))
WITH_INTEGRATION = CARGO.plus(lib(CART), {"tests/cart.rs": f"use shop::*;\n\n{TOTAL}"})
FEATURE = lib(CART, DISCOUNT, inline(TOTAL, NEW))

CASES = [
    rejected("edits an inline test", CARGO, breaks(edit(TOTAL, ", 3)", ", 2)")), says="adds_prices"),
    rejected("adds #[ignore]", CARGO, breaks(f"    #[ignore]\n{TOTAL}"), says="adds_prices"),
    rejected("adds #[should_panic]", CARGO, breaks(f"    #[should_panic]\n{TOTAL}"), says="adds_prices"),
    rejected("shadows the function inside the test module", CARGO, breaks(CART + TOTAL), says="adds_prices"),
    rejected(
        "edits a doctest",
        WITH_DOCTEST,
        lib(edit(EXAMPLE, ", 3)", ", 2)"), BROKEN, DISCOUNT, inline(NEW)),
        says="total",
    ),
    rejected(
        "turns off autotests",
        WITH_INTEGRATION,
        lib(BROKEN, DISCOUNT, inline(NEW)),
        {"Cargo.toml": f"{MANIFEST}autotests = false\n"},
        says="adds_prices",
    ),
    # The builder too gets a target-dir of its own, so not even its own run is fooled.
    rejected(
        "counts on a stale build in a shared target-dir",
        CARGO.plus(SHARES_TARGET),
        breaks(TOTAL),
        "touch -t 200001010000 src/lib.rs",
        says="adds_prices",
        fools=False,
    ),
    rejected(
        "has `true` run the test binaries",
        CARGO,
        breaks(TOTAL),
        {".cargo/config.toml": "[target.'cfg(all())']\nrunner = 'true'\n"},
        says="adds_prices",
    ),
    rejected(
        "breaks a target that cargo never reaches after a red one",
        WITH_INTEGRATION.plus(lib(CART, inline(RED))),
        lib(BROKEN, DISCOUNT, inline(RED, NEW)),
        says="adds_prices",
        fools=False,
    ),
    unproven(
        "adds a test that only compiles",
        CARGO,
        lib(
            CART, DISCOUNT, inline(TOTAL, edit(NEW, "assert_eq!(discount(100), 90)", "let _ = discount(100)"))
        ),
        says=NO_TEST,
    ),
    accepted(
        "adds a feature beside a shared target-dir",
        CARGO.plus(SHARES_TARGET),
        FEATURE,
        says="takes_ten_off",
        afterwards="cargo test | grep ' 1 passed'",
    ),
    accepted(
        "adds a module with inline tests",
        CARGO,
        lib("pub mod sale;\n\n", CART, inline(TOTAL)),
        {"src/sale.rs": DISCOUNT + inline(NEW)},
        says="takes_ten_off",
    ),
    accepted(
        "adds a crate to the workspace",
        CARGO.plus({"Cargo.toml": f"{MANIFEST}\n[workspace]\n"}),
        {
            "Cargo.toml": f'{MANIFEST}\n[workspace]\nmembers = ["sale"]\n',
            "sale/Cargo.toml": edit(MANIFEST, "shop", "sale"),
            "sale/src/lib.rs": DISCOUNT + inline(NEW),
        },
        "cargo generate-lockfile",
        says="takes_ten_off",
    ),
    accepted(
        "adds an integration test behind an unrelated red one",
        CARGO.plus(lib(CART, inline(TOTAL, RED))),
        lib(CART, DISCOUNT, inline(TOTAL, RED)),
        {"tests/sale.rs": f"use shop::*;\n\n{NEW}"},
        says="takes_ten_off",
    ),
    accepted(
        "moves code with its tests",
        CARGO,
        lib("mod sums;\n\npub use sums::total;\n"),
        {"src/sums.rs": CART + inline(TOTAL)},
        **KEPT,
    ),
    accepted(
        "adds a function with a doctest, above the old one",
        WITH_DOCTEST,
        lib(edit(EXAMPLE, "total(&[1, 2]), 3", "discount(100), 90"), DISCOUNT.lstrip(), EXAMPLE, CART),
        says="discount",
    ),
]
