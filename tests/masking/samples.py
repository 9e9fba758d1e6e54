"""Secrets with random values, in the forms in which agents meet them.

Each line of a file in `forms/` is one form. A name from `VALUES` in angle quotes stands for
the secret. `<nl>`, `<tab>` and `<esc>` stand for those characters.
"""

import base64
import re
import string
import uuid
from pathlib import Path

ALPHANUMERIC = string.ascii_letters + string.digits
WORDS = "summer rain dragon falcon river orange winter castle monkey silver garden planet".split()


def drawn(alphabet, fewest, most=None):
    return lambda rng: "".join(rng.choices(alphabet, k=rng.randint(fewest, most or fewest)))


def one_of(*makers):
    return lambda rng: rng.choice(makers)(rng)


def joined(*parts):
    return lambda rng: "".join(part if isinstance(part, str) else part(rng) for part in parts)


def encoded(rng):
    return base64.b64encode(rng.randbytes(rng.choice([16, 18, 24, 30, 32, 64]))).decode()


def chosen(rng):
    first, second = (word.title() for word in rng.sample(WORDS, 2))
    return f"{first}{rng.choice(['', '.', '-', '_'])}{second}{rng.randint(1, 2030)}" + rng.choice(
        ["", "!"]
    )


def letters(count):
    return drawn(ALPHANUMERIC, count)


def hexadecimal(count):
    return drawn("0123456789abcdef", count)


def url_safe(count):
    return drawn(ALPHANUMERIC + "-_", count)


def some_uuid(rng):
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


KEY = one_of(drawn(ALPHANUMERIC, 20, 48), hexadecimal(32), hexadecimal(64), encoded, url_safe(43))
ANY_SIGNS = drawn(ALPHANUMERIC + "!#$%&()*+,-./:;<=>?@[]^_{|}~", 12, 24)
SAFE_SIGNS = joined(letters(1), drawn(ALPHANUMERIC + "!@#%^*_-+.~", 9, 22), letters(1))
VALUES = {
    "password": one_of(ANY_SIGNS, ANY_SIGNS, drawn(ALPHANUMERIC, 12, 24), encoded, chosen),
    # A password for a place where brackets, colons and the like would end it.
    "signs": one_of(SAFE_SIGNS, drawn(ALPHANUMERIC, 10, 24), chosen),
    "word": one_of(
        drawn(ALPHANUMERIC, 10, 24), drawn(string.ascii_lowercase + string.digits, 10, 24)
    ),
    "key": KEY,
    "token": one_of(KEY, KEY, KEY, some_uuid),
    "alnum": drawn(ALPHANUMERIC, 24, 48),
    "hex": hexadecimal(32),
    "base64": encoded,
    "uuid": some_uuid,
}
KEY_LINES = joined(*[drawn(ALPHANUMERIC + "+/", 64), "\n"] * 5, letters(20))
ARMOUR = "-----{} PRIVATE" + " KEY-----"
TOKENS = [
    joined("gh", "p_", letters(36)),
    joined("github", "_pat_", letters(22), "_", letters(59)),
    joined("gl", "pat-", url_safe(20)),
    joined("sk-", "ant-api03-", url_safe(93), "AA"),
    joined("sk-", "proj-", url_safe(74), "T3Blbk", "FJ", url_safe(74)),
    joined("sk", "_live_", letters(24)),
    joined("xo", "xb-", drawn(string.digits, 12), "-", drawn(string.digits, 12), "-", letters(24)),
    joined("AK", "IA", drawn(string.ascii_uppercase + "234567", 16)),
    joined("AI", "za", url_safe(35)),
    joined("np", "m_", letters(36)),
    joined("h", "f_", drawn(string.ascii_letters, 34)),
    joined("S", "G.", url_safe(22), ".", url_safe(43)),
    joined("sb_", "secret_", url_safe(31)),
    joined("sntry", "u_", hexadecimal(64)),
    joined("do", "p_v1_", hexadecimal(64)),
    joined(drawn("123456789", 10), ":AA", url_safe(33)),
    joined("ey", "JhbGciOiJIUzI1NiJ9.ey", "J", url_safe(60), ".", url_safe(43)),
]
PLACEHOLDER = re.compile(r"‹(\w+)›")


def read_forms(path):
    """Each form, with the function that makes its secret."""
    text = path.read_text(encoding="utf-8").replace("<esc>", "\x1b").replace("<tab>", "\t")
    forms = [line.replace("<nl>", "\n") for line in text.rstrip("\n").split("\n")]
    return [(form, VALUES[PLACEHOLDER.search(form)[1]]) for form in forms]


FORMS = {path.stem: read_forms(path) for path in sorted(Path(__file__).parent.glob("forms/*.txt"))}
FORMS["tokens"] = [
    *(("It printed ‹token› and ended.", maker) for maker in TOKENS),
    (f"{ARMOUR.format('BEGIN')}\n‹key›\n{ARMOUR.format('END')}", KEY_LINES),
]


def generate(forms, rng, count):
    """Each form, with a text in that form and the secret in it."""
    for form, maker in forms:
        before, _, after = PLACEHOLDER.split(form)
        for _ in range(count):
            secret = maker(rng)
            yield form, before + secret + after, secret


def shows(text, secret, form=""):
    """Whether any six characters of it can be read."""
    parts = (secret[at : at + 6] for at in range(len(secret) - 5))
    return any(part in text and part not in form for part in parts)
