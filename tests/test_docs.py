"""The pages point only at what exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SPECS = sorted(ROOT.glob("specs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), *SPECS]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.+)$", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_in(target))


def defines(path, test):
    file = ROOT / path
    return file.is_file() and re.search(rf"(?m)^(async )?def {test}\(", file.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_every_test_that_a_specification_names_exists():
    named = [each for page in SPECS for each in re.findall(r"([\w/.]+)::(\w+)", page.read_text())]
    assert named
    assert [f"{path}::{test}" for path, test in named if not defines(path, test)] == []
