"""Folders and accents as people have them."""

from unicodedata import normalize

import pytest
from bookmarks.shelves import configure, files_in
from harness import Box, ClaudeActor
from harness.engine import Engine


def test_a_home_with_an_odd_name_works_as_any_other(box):
    with Box(box.home / "Zoë's [h]ome #1 50%? *") as odd:
        engine, claude = Engine(odd), ClaudeActor(odd).turn()
        configure(odd, '[resume]\nprompt = "Où ?"\n')
        (odd.cwd / "CLAUDE.md").write_text("The walrus rule.")
        (found,) = engine.call("search", query="walrus")["sessions"]
        assert found["path"] == str(odd.cwd / "CLAUDE.md")

        engine.call("bookmark_save", session=claude.id)
        whole = files_in(claude.root)
        claude.path.unlink()
        (odd.state / "state.db").unlink()
        engine.call("bookmark_restore", session=claude.id)
        assert files_in(claude.root) == whole
        assert engine.call("resume", session=claude.id)["command"][-1] == "Où ?"


@pytest.mark.parametrize(("kept", "asked"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_an_accent_matches_however_it_is_spelt(box, engine, kept, asked):
    kept, asked = (normalize(form, "été") for form in (kept, asked))
    (directory := box.home / kept).mkdir()
    claude = ClaudeActor(box, cwd=directory).turn(prompt=kept)
    assert engine.call("bookmark_save", session=claude.id, tags=[kept, asked])["tags"] == [kept]
    assert engine.call("bookmark_list", query=asked, tag=asked)["total"] == 1
    assert engine.call("bookmark_show", session=asked)["session_id"] == claude.id
    for project, total in ((asked, 1), (f"~/{asked}", 1), ("ete", 0)):
        assert engine.call("list", project=project)["total"] == total
