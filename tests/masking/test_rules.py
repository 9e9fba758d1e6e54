"""The secrets are put together here, so that no scanner takes them for real."""

import random
import sysconfig
from pathlib import Path

import pytest
from masking import catalogue
from masking.samples import FORMS, generate, shows

from watchd.masking import MASK, mask
from watchd.masking.tokens import PREFIXES_FILE
from watchd.util.text import clip

BODY = "Zq7" + "Xw3Rt9Km" * 5
TOKEN = "gh" + "p_" + BODY[:36]
HASH = "9f86d081884c7d65" * 2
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
    ("DB_PASSWORD={}", "%9xK2!mQz7#vLp"),
    ("DB_PASSWORD={}", "kT9(x2Lm!qP4z"),
    ("DB_PASSWORD={}", "Summer.Rain2024"),
    ("AWS_SECRET_ACCESS_KEY={}", f"/{BODY[:20]}/{BODY[:18]}"),
    ("POSTGRES_PASSWORD: {}", "changeMeNow"),
    ("Uid=sa;Pwd={};Encrypt=yes", BODY),
    ("\x1b[01;31m\x1b[KAPI_KEY\x1b[m\x1b[K={}\x1b[0m", BODY),
    ("%7B%22password%22%3A%22{}%22%7D", BODY),
    ("{{&quot;token&quot;:&quot;{}&quot;}}", BODY),
    ("name,password,role\nbob,{},admin", WORD),
    ("data:\n  url: {}\nkind: Secret\nmetadata:\n  name: database", BODY),
    ("/home/me/.claude/projects/-home-me-{}", TOKEN.replace("_", "-")),
    ("new\x1b[1m{}", TOKEN),
    ("https://hooks.slack.com/services/{}", f"T01ABCD23/B04EFGH56/{BODY[:24]}"),
    ("https://discord.com/api/webhooks/{}", f"123456789012345678/{BODY}"),
    ("https://a.webhook.office.com/webhookb2/{}", f"{HASH}@{HASH}/IncomingWebhook/{HASH}/{HASH}"),
    ("https://eth-mainnet.g.alchemy.com/v2/{}", BODY),
    ("FlyV1 {}", "fm" + "2_" + BODY),
    ("Bearer {}", BODY[:16]),
    ("{}", BODY),
    ("Log in as admin with {}.", "P@ssw0rd!"),
    ('"one\\n{}\\n"', TOKEN),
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
    '"jsonwebtoken": "^9.0.2"',
    "/home/al/.claude/projects/-home-al-my-app/3e4b3f8e-1f4f-451f-b050-0f7b0cd07892.jsonl",
    "ACCESS_CONTROL_ALLOW_ORIGIN ASIA_PACIFIC_REGION_NAME_2 EXOTIC_OPTIONS_PRICING_MODEL_V2",
    "sudo -u postgres -p 5432 psql; docker run -u app -p 8080:80 app; ps -u me -p $PID",
    "3f786850e387550fdab836ed7e6dc881de23001b Refresh the token\n" * 2,
    "The token broke in commit 3f786850e387550fdab836ed7e6dc881de23001b",
    "The password is hashed with `argon2id`, not SHA256, since Python3.11.",
    "kind: ConfigMap\ndata:\n  level: verbose",
    "GIT_SHA=9f86d081884c7d659f86d081884c7d65",
    "the --secret flag mounts it",
    "http://localhost:3000?email=me@example.com",
    "token, value = get_qcontent(value)",
    "def test_long_rfc2047_header_with_embedded_fws(self):",
    "PASSWORD_FILE=/run/secrets/db SSH_KEY=~/.ssh/id_ed25519 CACHE_KEY=v2-linux-deps",
    # Ids, hashes and cursors that stand near a word such as "token".
    "e8eed47b3332dd5f14dc777fbcd4f528  jwt/tokens.py\n1151ef5225b5bf969a41805a263b8a8d  a.py",
    "100644 blob 787c571b8a3d42356faa4bcba06f8a1d59c10b5c\tweb/tokens.py\n" * 2,
    "Rotate the secret\n70c18d34e5f0502a70a5addedd4d92b984e5207b\n",
    f'"node_modules/js-tokens": {{\n  "integrity": "sha512-{BODY}{BODY}=="',
    f"jwt/api_jwt.py,sha256={BODY},1204",
    "The login test runs in 3e4b3f8e-1f4f-451f-b050-0f7b0cd07892, so wait for its token",
    f"The password is reset. Go on with: ccwatch wait cw1_{BODY}",
    f"cw1_{BODY}",
    "The auth worker is ses_4b2f7Xw3Rt9KmZq7Xw3Rt9KmA1, and its call is call_Zq7Xw3Rt9KmXw3Rt9Km",
    f'{{"nextPageToken": "{BODY}", "cursor": "{BODY}"}}',
    f"The key is in https://docs.example.com/document/d/{BODY}/edit",
    "Read the secret from /tmp/tmpx8k2_q9z/build-7f3a9c2e1b/secrets",
    f"Add the key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{BODY} me@host",
    "https://github.com/me/webhooks/blob/3f786850e387550fdab836ed7e6dc881de23001b/README",
    "def login(auth: httpx2.Auth) -> httpx2.AsyncClient:",
    "The login bug is PROJ-1234, fixed in 3f78685 on 2026-03-12",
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
    monkeypatch.setattr("watchd.masking._PIECE", piece)
    assert mask(text) == whole


@pytest.mark.parametrize("kind", FORMS)
def test_99_of_100_generated_secrets_are_masked(kind):
    samples = list(generate(FORMS[kind], random.Random(14), 50))
    shown = [text for form, text, secret in samples if shows(mask(text), secret, form)]
    assert len(samples) >= 500
    assert len(shown) <= len(samples) / 100


@pytest.mark.parametrize("cue", ["key=", "sk-"])
def test_a_text_of_overlapping_cues_is_masked_rather_than_judged(cue):
    masked = mask(f"{cue * 5000}{TOKEN}")
    assert "Zq7" not in masked
    assert len(masked) < 2000


def test_compact_json_is_no_such_text():
    text = '{"key":"name","token":"word"},' * 5000
    assert mask(text) == text


def test_what_is_clipped_for_masking_later_keeps_no_part_of_a_secret():
    text = "see db://me:Zq7!Zq7!Zq7@host and echo Zq7!Zq7 | docker login --password-stdin"
    for limit in range(1, len(text)):
        assert "Z" not in mask(clip(text, limit)), limit


@pytest.mark.parametrize("kind", FORMS)
def test_masking_again_changes_nothing(kind):
    for _, text, _ in generate(FORMS[kind], random.Random(14), 5):
        assert mask(once := mask(text)) == once


def test_at_most_one_line_in_1000_of_the_standard_library_is_touched():
    folder = Path(sysconfig.get_path("stdlib"))
    paths = [*folder.glob("*.py"), *folder.glob("*/*.py")]
    lines = touched = 0
    for path in (each for each in paths if each.parent.name != "site-packages"):
        text = path.read_text(errors="replace")
        untouched = set(mask(text).split("\n"))
        lines += text.count("\n")
        touched += sum(line not in untouched for line in text.split("\n"))
    assert lines > 100_000
    assert touched <= lines / 1000


def test_99_of_100_tokens_of_the_catalogue_are_masked_with_no_name():
    samples = list(catalogue.bare_tokens(random.Random(14), 10))
    shown = [each for each in samples if shows(mask(f"see {each} here"), each[-12:])]
    assert len(samples) > 2000
    assert len(shown) <= len(samples) / 100


def test_the_prefixes_are_those_of_the_pinned_catalogue():
    assert PREFIXES_FILE.read_text() == catalogue.prefixes(), "Run `make prefixes`."
