"""What a name says of its value."""

import re
from enum import Enum, auto
from functools import lru_cache


class NameKind(Enum):
    """The kind of secret that a name announces, which decides how much its value must show."""

    #: A person may have chosen it, so it can be any word.
    PASSWORD = auto()
    #: A key or a token, which is usually generated.
    SECRET = auto()
    #: The name has other uses too, so only a long, generated value counts.
    AMBIGUOUS = auto()


#: Every name that has a kind holds one of these. Each starts with a letter, so `re` skips ahead.
CUE = re.compile(
    r"pass|pw|psk|pat(?![a-z])|pepper|secret|token|key|cred|auth|cookie|salt|jwt|mnemonic|appid"
    r"|kennwort|senha|contrasena"
)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(
    r".*(?:password|passwd|passphrase|passcode|passwort|kennwort)|senha|contrasena"
    r"|(?:db|store|key|require|src|dest|admin|root|user|ssh|smtp)pass|(?:db|root|bind|admin)pwd?|psk"
)
_SHORT_PASSWORD = frozenset("pass pwd pw".split())
_KINDS_OF_KEY = (
    "api|access|private|priv|secret|signing|encryption|account|master|license|licence|auth|app"
    "|application|admin|client|consumer|service|role|shared|preshared|subscription|session|hmac|jwt"
)
_SECRET = re.compile(
    rf".*(?:secret|token|apikey)|credentials?|creds|authorization|(?:{_KINDS_OF_KEY})key|mnemonic"
)
_AMBIGUOUS = "key keys auth pat salt pepper cookie jwt appid secrets tokens passwords".split()
# After a word such as "password", these name something about the secret: `password_file`.
_METADATA_SUFFIXES = frozenset(
    """
    file filename path dir directory url uri endpoint host port name names id ids arn ref type kind
    length len size count limit max min ttl timeout expiry expires expiration lifetime at age env
    var field label prompt hint policy pattern regex re format prefix suffix method mode provider
    enabled required error message index usage version algorithm callback command helper manager
    mgr class fingerprint scope scopes source stdin location user username email changed
    """.split()
)
# After such a word, these still name the secret itself: `password_prod`.
_NEUTRAL_SUFFIXES = frozenset("base value prod production staging dev test old new hex b".split())
# Before "key", these make it no secret.
_PUBLIC_KEYS = frozenset(
    "public pub publishable foreign sort partition cache idempotency project object host "
    "row routing parameter gpg map dict s".split()
)
_CURSORS = ("page token", "next token", "continuation token")


@lru_cache(4096)
def classify_name(name: str) -> NameKind | None:
    """None if the name announces no secret. Its last word that says either decides."""
    if name == "--pass":
        return NameKind.PASSWORD
    words = [word.lower() for word in _WORD.findall(name)]
    if words[-2:] == ["secret", "id"]:  # Vault's word for a role's password.
        return NameKind.SECRET
    for at in reversed(range(len(words))):
        if words[at] in _METADATA_SUFFIXES:
            return None
        if kind := _classify_word(words[at], words[at - 1] if at else ""):
            if name.isupper() or _NEUTRAL_SUFFIXES.issuperset(words[at + 1 :]):
                return kind
            # It may be `password_staging`, but also `token_stream` or `key_press`.
            return NameKind.SECRET if kind is NameKind.PASSWORD else NameKind.AMBIGUOUS
    return None


def _classify_word(word: str, before: str) -> NameKind | None:
    if f"{before} {word}" in _CURSORS or (word == "key" and before in _PUBLIC_KEYS):
        return None
    if _PASSWORD.fullmatch(word):
        return NameKind.PASSWORD
    if word in _SHORT_PASSWORD:
        return NameKind.PASSWORD if before or word != "pass" else NameKind.SECRET
    if _SECRET.fullmatch(word) or (word == "key" and _SECRET.fullmatch(before + word)):
        return NameKind.SECRET
    return NameKind.AMBIGUOUS if word in _AMBIGUOUS else None
