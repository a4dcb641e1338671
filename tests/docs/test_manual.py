"""The manual's links resolve, its first two parts stay short, and its reference is complete."""

import re
from pathlib import Path

import click
import msgspec
import pytest

from foundry.cli import main
from foundry.config import schema

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
# Where each table's keys are explained.
TABLES = {
    schema.ConfigFile: "configuration.md",
    schema.HarnessTable: "harnesses.md",
    schema.PriceTable: "budgets.md",
    schema.NotifyTable: "questions.md",
    schema.ProofTable: "proof.md",
    schema.ForgeTable: "pull-requests.md",
    schema.FleetTable: "fleet.md",
    schema.AgentFile: "agents.md",
    schema.PipelineFile: "pipelines.md",
    schema.PhaseTable: "pipelines.md",
    schema.GateTable: "pipelines.md",
}


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", read(page))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def commands(group=main, prefix="foundry"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_the_index_links_to_every_page():
    index = DOCS / "README.md"

    assert set(DOCS.rglob("*.md")) - {file for file, _ in links(index)} == {index}


def test_the_guides_and_concepts_stay_under_6000_words():
    pages = [*DOCS.glob("guides/*.md"), *DOCS.glob("concepts/*.md")]

    assert 0 < sum(len(read(page).split()) for page in pages) < 6000


def test_each_command_has_a_section_with_all_its_options():
    sections = dict(re.findall(r"(?ms)^## (\w+)$(.*?)(?=^## )", read(DOCS / "reference/cli.md")))
    missing = []
    for name, command in commands():
        shown = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
        section = sections.get(name.split()[1], "")
        words = [name, *(flag for option in shown for flag in option.opts)]
        missing += [(name, word) for word in words if not re.search(rf"(?<![\w-]){word}(?![\w-])", section)]

    assert missing == []


@pytest.mark.parametrize(("table", "page"), TABLES.items())
def test_each_configuration_key_is_on_its_page(table, page):
    named = re.findall(r"`(\w+)`|(\w+) = |\[(\w+)[\].]", read(DOCS / "reference" / page))

    assert {field.name for field in msgspec.structs.fields(table)} <= set(map("".join, named))


def test_every_table_has_a_page():
    assert {each for name, each in vars(schema).items() if name.endswith(("Table", "File"))} == set(TABLES)
