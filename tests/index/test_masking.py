"""Masking in what the index answers."""

import json

from index.asking import compact, entitle, matches, page, ran

from watchd.masking import MASK

BODY = "Zq7" + "Xw3Rt9Km" * 5
TOKEN = "gh" + "p_" + BODY[:36]


def test_no_snippet_shows_half_of_a_secret(engine, claude):
    for gap in range(1, 240, 12):
        claude.turn(f"{TOKEN}{'.' * gap}walrus{'.' * gap}{TOKEN}{'.' * 300}")
    shown = [match["snippet"] for match in matches(engine, "walrus", limit=1)]
    assert len(shown) == 20
    assert not set("ZqX9") & set("".join(shown))


def test_every_answer_is_masked_unless_revealed(box, engine, claude):
    text = f"walrus {TOKEN}"
    entitle(ran(claude.turn(text, text), text, text), text)
    compact(claude, text)
    (box.cwd / "CLAUDE.md").write_text(text)
    engine.call("anchor_new", session=claude.id)
    calls = {
        "search": {"query": "walrus"},
        "recall": {"question": "walrus"},
        "list": {},
        "show": {"session": claude.id, "tools": True},
        "recover": {"session": claude.id},
        "anchor_list": {},
    }
    for method, params in (calls | {"prune": {"matching": "walrus"}}).items():
        answer = json.dumps(engine.call(method, **params))
        assert (MASK in answer, BODY[:8] in answer) == (True, False), method
    for method, params in calls.items():
        assert TOKEN in json.dumps(engine.call(method, **params, reveal=True))

    (box.state / "config.toml").write_text("[index]\nmask_secrets = false\n")
    assert page(engine, claude.id)["messages"][0]["text"] == text
