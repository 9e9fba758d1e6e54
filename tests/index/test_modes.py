import re

import pytest
from harness import ClaudeActor
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from index.asking import found, lasting_engine, marked, matches, ran, refusal

from watchd.index.storage.tokens import fold

TEXTS = {
    "retry": "The retry budget is spent after three timeouts.",
    "shuffled": "A budget for each retry.",
    "identifier": "Call parse_http_header() or fetchUserProfile, not std::vector<int>.",
    "camel": "XMLHttpRequest, utf8Decode, größeBerechnen, URLs, aGkgYm9iIGFuZCBzdWUgdG9v",
    "path": "It is in src/app/user-store.ts, at 10.0.0.12:8080.",
    "japanese": "認証トークンの有効期限が切れました。",
    "chinese": "数据库连接失败，请重试。",
    "korean": "배포가\n            실패했습니다",
    "accents": "Le café de Zoë, à Straße.",
    "greek": "Το σφάλμα: ёлка и йод.",
    "hindi": "यह परीक्षण विफल रहा",
    "wide": "ＡＢＣ１２３ ｶﾞｲﾄﾞ",
    "short": "Use Go or C++ here: x => y 🚀",
    "operators": 'rm -rf NOT (near AND far) "quoted" don\'t col:umn',
}
MODES = ["words", "exact", "substring", "regex", "fuzzy"]
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=35)


@pytest.fixture(scope="module")
def corpus():
    """Each text is said in one session and seen by a tool in another."""
    with lasting_engine() as (box, engine):
        names = {}
        for name, text in TEXTS.items():
            names[ClaudeActor(box).turn(text).id] = name
            names[ran(ClaudeActor(box), "ls", text).id] = name
        yield engine, names


def names_found(corpus, query, mode, scope):
    engine, names = corpus
    role = "assistant" if scope == "prose" else None
    sessions = found(engine, query, mode=mode, scope=scope, role=role, limit=100)
    return {names[each] for each in sessions}


@pytest.mark.parametrize(
    ("mode", "query", "expected"),
    [
        ("words", "BUDGET retry", "retry shuffled"),
        ("words", '"retry budget"', "retry"),
        ("words", "timeout*", "retry"),
        ("words", "timeout", ""),
        ("words", "retry nowhere", ""),
        ("words", "parse_http_header", "identifier"),
        ("words", "std::vector", "identifier"),
        ("words", "profile", "identifier"),
        ("words", "fetch", "identifier"),
        ("words", '"user profile"', "identifier"),
        ("words", "fetch_user_profile", "identifier"),
        ("words", "fetchuserprofile", "identifier"),
        ("words", "prof*", "identifier"),
        ("words", "file", ""),
        ("words", "xml request utf8 decode berechnen", "camel"),
        ("words", '"request utf8"', ""),
        ("words", "UR", ""),
        ("words", "gkg", ""),
        ("exact", "profile", ""),
        ("fuzzy", "profiel", "identifier"),
        ("words", "app/user-store.ts", "path"),
        ("words", "10.0.0.12", "path"),
        ("words", "有効期限", "japanese"),
        ("words", "期有", ""),
        ("words", "连接", "chinese"),
        ("words", "库", "chinese"),
        ("words", "败请", ""),
        ("words", "실패", "korean"),
        ("words", "cafe ZOE strasse", "accents"),
        ("words", "cafe\u0301", "accents"),
        ("words", "ΣΦΑΛΜΑ елка", "greek"),
        ("words", "परीक्षण", "hindi"),
        ("words", "abc123 ガイド", "wide"),
        ("words", "x", "short"),
        ("words", "=>", "short"),
        ("words", "🚀", "short"),
        ("words", "NOT (near AND", "operators"),
        ("words", "-rf don't col:umn", "operators"),
        ("exact", "retry budget", "retry"),
        ("exact", '"retry  budget"', "retry"),
        ("exact", "etry budget", ""),
        ("exact", "C++", "short"),
        ("exact", "user store", ""),
        ("exact", "배포가 실패", "korean"),
        ("substring", "UserProf", "identifier"),
        ("substring", "etry budg", "retry"),
        ("substring", "::", "identifier"),
        ("substring", "oë,", "accents"),
        ("substring", "クンの", "japanese"),
        ("regex", r"\d+\.\d+:80\d{2}", "path"),
        ("regex", "fetch[a-z]+profile|^a budget", "identifier shuffled"),
        ("regex", "Retry", ""),
        ("regex", "[0-9a-f]{40} [0-9a-f]{64} .{80}", ""),
        ("regex", "数据.连", "chinese"),
        ("fuzzy", "budgte retyr", "retry shuffled"),
        ("fuzzy", "timeoutts", "retry"),
        ("fuzzy", "bandit", ""),
        ("fuzzy", "ⓑⓤⓓⓖⓔⓣ re\u0301try", "retry shuffled"),
        ("fuzzy", "\u0345", ""),
        ("fuzzy", "有効期限", "japanese"),
    ],
)
def test_a_query_finds_the_same_in_prose_and_in_tool_text(corpus, mode, query, expected):
    for scope in ("prose", "tools"):
        assert names_found(corpus, query, mode, scope) == set(expected.split()), scope


@pytest.mark.parametrize(
    ("mode", "query", "expected"),
    [
        ("words", "timeouts spent", ["spent", "timeouts"]),
        ("words", "timeo*", ["timeouts"]),
        ("words", "profile fetch", ["fetch", "Profile"]),
        ("words", "strasse cafe", ["café", "Straße"]),
        ("words", "ガイド", ["ｶﾞｲﾄﾞ"]),
        ("words", "有効期限", ["有効期限"]),
        ("exact", "c++", ["C++"]),
        ("substring", "userprof", ["UserProf"]),
        ("regex", r":\d{4}", [":8080"]),
        ("fuzzy", "timeoutts", ["timeouts"]),
    ],
)
def test_highlights_mark_the_text_as_it_was_written(corpus, mode, query, expected):
    assert [marked(each) for each in matches(corpus[0], query, mode=mode)] == [expected] * 2


NASTY = [*"\"'*^:-+(){}[]\\|.,?$%_ \t\n\0\ud83d\u0301\ue000é日a1", "AND", "OR", "NEAR(", "{key}"]


@SEEDED
@given(st.lists(st.sampled_from(NASTY) | st.characters(), max_size=8).map("".join))
def test_no_query_is_a_syntax_error(corpus, query):
    engine, _ = corpus
    calls = [("search", {"query": query, "mode": mode}) for mode in MODES]
    for method, params in [*calls, ("recall", {"question": query})]:
        if fold(query.replace("\0", " ")).strip():
            assert "incomplete" not in engine.call(method, **params)
        else:
            assert "is empty" in refusal(engine, method, **params)["message"]


@st.composite
def fragments(draw):
    text = draw(st.sampled_from(list(TEXTS.values())))
    start = draw(st.integers(0, len(text) - 1))
    return text[start : start + draw(st.integers(1, 14))]


def agrees(corpus, query, mode, holds):
    for scope, others in (("prose", ["Done."]), ("tools", ["Bash\ncommand: ls"])):
        if not any(map(holds, others)):
            expected = {name for name, text in TEXTS.items() if holds(text)}
            assert names_found(corpus, query, mode, scope) == expected, scope


def is_whole(fragment):
    """Half-width kana write a voicing mark apart, and a cut may fall before it."""
    return fold(fragment).strip() and not re.search("^ﾞ|[ｶﾄ]$", fragment)


@SEEDED
@given(fragments().filter(is_whole))
def test_substring_agrees_with_brute_force(corpus, fragment):
    whole = re.compile(re.escape(fold(fragment)) + "(?![\u3099\u1160-\u11ff])")
    agrees(corpus, fragment, "substring", lambda text: whole.search(fold(text)))


@SEEDED
@given(fragments().filter(lambda each: each.isascii() and each.strip() and '"' not in each))
def test_exact_agrees_with_brute_force(corpus, fragment):
    edge = r"(?:(?<![^\W_])|(?![^\W_]))"
    whole = re.compile(edge + r"\s+".join(map(re.escape, fragment.lower().split())) + edge)
    agrees(corpus, fragment, "exact", lambda text: whole.search(fold(text)))


JOINTS = ["", ".*", "?", "*", "+", "|", "{0,2}", r"\b", "[a-z]", "(?:ab)?", "(x|)", r"\s"]


@SEEDED
@given(fragments().filter(is_whole), st.sampled_from(JOINTS), st.integers(1, 14))
def test_regex_agrees_with_brute_force(corpus, fragment, joint, at):
    assume(fragment.isascii() or joint != r"\b")  # The two libraries differ on combining marks.
    pattern = re.escape(fragment[:at]) + joint + re.escape(fragment[at:])
    compiled = re.compile(pattern, re.IGNORECASE * (pattern == pattern.lower()))
    agrees(corpus, pattern, "regex", compiled.search)


def test_what_is_no_regex_is_searched_as_text_with_a_warning(corpus):
    result = corpus[0].call("search", query="(near and", mode="regex")
    assert [corpus[1][each["session_id"]] for each in result["sessions"]] == ["operators"] * 2
    assert "searched as text" in result["warnings"][0]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"query": "x" * 1025}, "1,024"),
        ({"query": "((a{100}){100}){100}", "mode": "regex"}, "braces"),
        ({"query": "x", "after": "soon"}, "not a date"),
        ({"query": "x", "after": "1h", "before": "2h"}, "between those dates"),
        ({"query": "x", "provider": "nobody"}, "claude"),
        ({"query": "x", "project": ""}, "empty"),
    ],
)
def test_a_bad_request_says_what_is_wrong(corpus, params, words):
    error = refusal(corpus[0], "search", **params)
    assert error["error"] == "invalid_argument"
    assert words in error["message"]
