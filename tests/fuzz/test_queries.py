"""No query in any mode is a fault."""

import json

import pytest
from fuzz.effort import fuzz
from fuzz.values import ODD_TEXTS, spliced
from harness import Box, ClaudeActor
from harness.engine import Engine
from hypothesis import given

from watchd.errors import InvalidArgument
from watchd.util.wire import render

TEXT = "Straße café 日本語 한국어 ﬁx İstanbul a_b x.y(z) ① ½ NEAR and"
QUERIES = spliced(
    *TEXT.split(),
    *ODD_TEXTS[:14],
    *'"*()[]{}|\\^$+?.:-, \ue000\u0301\u3099',
    *("AND", "OR", "NOT", "(?", "(?P<", "(?i)", "(?V1)", "(?r)", "(?R)", "(?<=", "{e<=", "{2}"),
    *(r"\K", r"\N{", r"\p{", r"\g<", r"\L<", r"\x", "[[:", "(*", "&&", "1", ">"),
)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with Box(tmp_path_factory.mktemp("home")) as box:
        agent = ClaudeActor(box).turn(TEXT)
        agent.result(agent.call(TEXT), TEXT)
        yield Engine(box)


@pytest.mark.parametrize("mode", ["words", "exact", "substring", "regex", "fuzzy", "recall"])
@fuzz(25)
@given(QUERIES)
def test_a_query_is_answered_or_refused_with_a_reason(engine, mode, query):
    asked = {"question": query} if mode == "recall" else {"query": query, "mode": mode}
    try:
        result = engine.call("recall" if mode == "recall" else "search", **asked)
    except InvalidArgument as refusal:
        assert any(reason in str(refusal) for reason in ("is empty", "multiply"))
    else:
        assert json.loads(render(result)).keys() & {"sessions", "results"}
