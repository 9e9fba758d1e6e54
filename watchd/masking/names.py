"""What a name says of its value."""

import re
from enum import Enum, auto
from functools import lru_cache


class Kind(Enum):
    #: A person may have chosen it, so it can be any word.
    PASSWORD = auto()
    #: A key or a token, which is generated as a rule.
    SECRET = auto()
    #: The name has other uses too, so only a long, generated value counts.
    PERHAPS = auto()


#: Every name that has a kind holds one of these. Each starts with a letter, so `re` skips ahead.
CUE = re.compile(
    r"pass|pw|psk|pat(?![a-z])|pepper|secret|token|key|cred|auth|cookie|salt|sig(?:nature|(?![a-z]))"
    r"|sess(?:ion|id)|sid(?![a-z])|jwt|mnemonic|appid|kennwort|senha|contrasena"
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
_PERHAPS = frozenset(
    "key keys auth pat salt pepper sig signature cookie jwt sid sessionid phpsessid jsessionid "
    "appid session secrets tokens passwords".split()
)
# After the telling word, these make it the name of something about the secret.
_ABOUT = frozenset(
    """
    file filename path dir directory url uri endpoint host port name names id ids arn ref type kind
    length len size count limit max min ttl timeout expiry expires expiration lifetime at age env
    var field label prompt hint policy pattern regex re format prefix suffix method mode provider
    enabled required error message index usage version algorithm callback command helper manager
    mgr class fingerprint scope scopes source stdin location user username email changed
    """.split()
)
# After the telling word, these change nothing.
_OF_SECRETS = frozenset("base value prod production staging dev test old new hex b".split())
# Before "key", these make it no secret.
_OPEN_KEYS = frozenset(
    "public pub publishable foreign sort partition cache idempotency project object host "
    "row routing parameter gpg map dict s".split()
)


@lru_cache(4096)
def kind_of(name: str) -> Kind | None:
    if name == "--pass":
        return Kind.PASSWORD
    words = [word.lower() for word in _WORD.findall(name)]
    if words[-2:] == ["secret", "id"]:  # Vault's word for a role's password.
        return Kind.SECRET
    for at in reversed(range(len(words))):
        if words[at] in _ABOUT:
            return None
        if kind := _kind_of_word(words[at], words[at - 1] if at else ""):
            if name.isupper() or _OF_SECRETS.issuperset(words[at + 1 :]):
                return kind
            # It may be `password_staging`, but also `token_stream` or `key_press`.
            return Kind.SECRET if kind is Kind.PASSWORD else Kind.PERHAPS
    return None


def _kind_of_word(word: str, before: str) -> Kind | None:
    if _PASSWORD.fullmatch(word):
        return Kind.PASSWORD
    if word in _SHORT_PASSWORD:
        return Kind.PASSWORD if before or word != "pass" else Kind.SECRET
    if _SECRET.fullmatch(word) or (word == "key" and _SECRET.fullmatch(before + word)):
        return Kind.SECRET
    if word == "key" and before in _OPEN_KEYS:
        return None
    return Kind.PERHAPS if word in _PERHAPS else None
