from release.reference import DOCS, pages


def test_the_reference_is_what_the_code_gives():
    written = {path: path.read_text(encoding="utf-8") for path in DOCS.glob("reference*.md")}
    assert written == pages(), "The reference is stale. Run `make docs`."
