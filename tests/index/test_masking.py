"""The secrets are put together here, so that no scanner takes them for real."""

import json

import pytest
from index.asking import compact, entitle, matches, page, ran

from watchd.index.masking import MASK, mask

BODY = "Zq7" + "Xw3Rt9Km" * 5
TOKEN = "gh" + "p_" + BODY[:36]
WORD = "hunter" + "2-Zq7"
KEY_LINES = "\n".join([BODY + BODY[:21]] * 30)


def armour(edge, kind="RSA "):
    return f"-----{edge} {kind}PRIVATE" + " KEY-----"


PREFIXES = "sk-|ant-api03- sk-|proj- gh|p_ github|_pat_ gl|pat- xo|xb- sk|_live_ AI|za np|m_ h|f_"
SECRETS = [
    *(("use {} here", prefix.replace("|", "") + BODY) for prefix in PREFIXES.split()),
    ("id {}.", "AK" + "IA" + BODY[:16].upper()),
    ("jwt {}", ".".join(["ey" + "J" + BODY] * 3)),
    ("鍵は{}です", TOKEN),
    (f"{armour('BEGIN')}\n{{}}\n{armour('END')}", KEY_LINES),
    (f"{armour('BEGIN', 'OPENSSH ')}\n{{}}", KEY_LINES),
    (f'"{armour("BEGIN", "")}{{}}{armour("END", "")}"', f"\n{KEY_LINES}\n".replace("\n", "\\n")),
    ("DB_PASSWORD={}", WORD),
    ("export API_KEY='{}'", BODY),
    ("AWS_SECRET_ACCESS_KEY={}", BODY[:20] + "/" + BODY[:19]),
    ("PGPASSWORD={} psql", "swordfish"),
    ("password: {}", WORD),
    ("password: {}", "swordfish"),
    ("the password is {}", WORD),
    ('{{"client_secret": "{}"}}', BODY),
    ('{{\\"apiKey\\": \\"{}\\"}}', BODY),
    ('password = "{}"', "correct horse battery"),
    ("Authorization: Bearer {}", BODY),
    ("-H 'Authorization: Basic {}'", BODY + "=="),
    ("-H 'X-Api-Key: {}'", BODY),
    ("Cookie: {}", f"theme=dark; sid={BODY}"),
    ("postgres://admin:{}@db.example/app", WORD),
    ("postgres://admin:{}@db.example/app", "p@ss" + WORD),
    ("https://example.com/?access_token={}&page=2", BODY),
    ("curl -u admin:{} example.com", WORD),
    ("mysql -u root -p{} app", WORD),
    ("deploy --token {} --now", BODY),
    ("deploy --password={}", "swordfish"),
    ("docker login -u me -p {}", WORD),
    ("machine example.com login me password {}", WORD),
    ("<password>{}</password>", WORD),
]
ORDINARY = [
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
    "sha256:" + "9f86d081884c7d65" * 4,
    "session 3e4b3f8e-1f4f-451f-b050-0f7b0cd07892, call toolu_01A09q90qw90lq917835lq9",
    "token = lexer.next_token()",
    "self.password = password",
    "connect(password=password, token=token)",
    'password = os.environ["DB_PASSWORD"]',
    "def login(user: str, password: str, token: Optional[str] = None):",
    "interface Login { password: string; token: Token }",
    "  password: string\n  password: new_password",
    "if token == other_token: pass",
    "max_tokens=4096, input_tokens: 123456",
    '"token_type": "bearer", "password": null',
    "API_KEY=$API_KEY TOKEN=${TOKEN} password: <your password>",
    "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}",
    "The password is stored in the vault, and the token is refreshed daily.",
    "Error: invalid token: expected an identifier",
    "12 tests passed, PASS: test_login2, PWD=/home/me/app",
    "https://example.com:8080/a@b and git@example.com:me/app.git",
    "task-management-system-overview and sk-learn",
    "mkdir -p build && docker run -p 8080:80 app",
    "docker login example.com && docker run -p 8080:80 app",
    "mysql -u root -p app",
    "add-rest-endpoint-0123456789ab",
]


@pytest.mark.parametrize(("form", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_masked_and_nothing_else(form, secret):
    assert mask(form.format(secret)) == form.format(MASK)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays_readable(text):
    assert mask(text) == text


def test_no_cut_shows_a_part_of_a_secret():
    text = f"a {TOKEN} b\n{armour('BEGIN')}\n{KEY_LINES}\n{armour('END')}\npassword={BODY} c"
    for start in range(0, len(text), 7):
        assert not set("ZqX9") & set(mask(text, start, start + 50)), start


@pytest.mark.parametrize("piece", [7, 100])
def test_a_long_text_is_masked_in_pieces_as_it_is_whole(piece, monkeypatch):
    text = f"machine a\nlogin b\npassword {WORD}\nuse {TOKEN} or\n{TOKEN}.\n" * 3
    whole = mask(text)
    assert whole.count(MASK) == 9
    monkeypatch.setattr("watchd.index.masking._PIECE", piece)
    assert mask(text) == whole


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
    engine.call("new_anchor", session=claude.id)
    calls = {
        "search": {"query": "walrus"},
        "recall": {"question": "walrus"},
        "sessions": {},
        "messages": {"session": claude.id, "wanted": {"tools": True}},
        "recover": {"session": claude.id},
        "anchors": {},
    }
    for method, params in (calls | {"prune": {"matching": "walrus"}}).items():
        answer = json.dumps(engine.call(method, **params))
        assert (MASK in answer, BODY[:8] in answer) == (True, False), method
    for method, params in calls.items():
        assert TOKEN in json.dumps(engine.call(method, **params, manner={"reveal": True}))

    (box.state / "config.toml").write_text("[index]\nmask_secrets = false\n")
    assert page(engine, claude.id)["messages"][0]["text"] == text
