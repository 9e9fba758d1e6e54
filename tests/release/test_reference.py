from release.provider_table import with_table
from release.reference import DOCS, PROVIDERS, pages


def test_the_reference_is_what_the_code_gives():
    written = {path: path.read_text(encoding="utf-8") for path in DOCS.glob("reference*.md")}
    assert written == pages(), "The reference is stale. Run `make docs`."


def test_the_table_of_agents_is_what_the_live_tests_go_by():
    page = PROVIDERS.read_text(encoding="utf-8")
    assert page == with_table(page), "The table in docs/providers.md is stale. Run `make docs`."
