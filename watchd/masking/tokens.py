"""Secrets that are known by their format alone."""

import base64
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from string import ascii_letters, digits

from watchd.masking.values import ScanBudget, Span, is_generated

#: The most characters that a private key may have.
KEY_REACH = 16 << 10
#: Each line has a prefix and the fewest characters that follow it. `make prefixes` writes it.
PREFIXES_FILE = Path(__file__).with_name("prefixes.txt")

# Prefixes that the file lacks, because Kingfisher wants the vendor's name near or has no rule.
_MORE_PREFIXES = """
    sk- sk_ whsec_ ya29. GOCSPX- tskey- secret_ SG. 1//0 aact_ lsv2_ tvly- bedrock-api-key- fm2_
    configcat-sdk-1/
""".split()
# Names and ids also begin with these, so what follows must be clearly random.
_COMMON_PREFIXES = frozenset("test_ live_ ext_ secret_ API- pat. sat. 1000. 1001. 1003.".split())
_SHORTEST_BODY = 16  # A token that was cut short, or is of a newer length, is still worth hiding.
_EXAMINED = 200  # Characters of a token.

_AFTER_BREAK = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_START = re.compile(_AFTER_BREAK + r"[A-Za-z0-9][\w.+/:~-]{2}", re.ASCII)
_EXTENSION = r"\.[a-z]{1,4}(?![\w.+/=-])"
_BODY = re.compile(
    rf"[.+/=]{{0,2}}[\w-]++(?:(?!{_EXTENSION})[.+/=~]{{1,2}}[\w-]++|:[\w-]{{6,}}+|%[23][BFD][\w-]*+)*+=*",
    re.ASCII,
)
_DIGIT_OR_CAPITAL = re.compile("[0-9A-Z]")
# Formats that a prefix cannot describe, each with its cue.
_OTHER_FORMATS = [
    (cue, re.compile(pattern, re.ASCII))
    for cue, pattern in (
        ("eyJ", _AFTER_BREAK + r"eyJ[\w-]{8,8192}+\.[\w-]*+(?:\.[\w-]*+){1,3}(?<!\.)"),  # JWT, JWE
        (":A", r"(?<![0-9])[0-9]{6,12}:A[\w-]{30,}"),  # Telegram
        ("Q~", r"(?<![\w~.-])[\w~.-]{3}[0-9]Q~[\w~.-]{30,}"),  # Microsoft Entra
        (".atlasv1.", r"\b\w{14}\.atlasv1\.[\w=-]{40,}"),  # Terraform
        ("-us", r"\b[0-9a-f]{32}-us[0-9]{1,2}\b"),  # Mailchimp
        (".", r"(?<![\w-])[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,40}(?![\w.-])"),  # Discord
        ("pat", r"\bpat[A-Za-z0-9]{14}\.[0-9a-f]{64}"),  # Airtable
        ("SK", r"\bSK[0-9a-fA-F]{32}\b"),  # Twilio
        ("s.", r"(?<![\w.])s\.[A-Za-z0-9]{24}(?![\w(])"),  # Vault
        ("_mmk", r"\b[A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk\b"),  # MaxMind
        ("!", r"\b00[A-Za-z0-9]{13}![\w.-]{80,}"),  # Salesforce
        ("==:", r"(?<![\w+/])[A-Za-z0-9+/]{22}==:[A-Za-z0-9]{32}\b"),  # Tableau
        (".", r"(?<![\w.])[0-9a-fA-F]{32}\.[A-Za-z0-9]{16}(?!\w)"),  # Z.ai
        ("|", r"\b[0-9]{15,16}\|[\w-]{27,40}(?![\w-])"),  # Facebook
        ("%", r"\b[0-9]{15,16}%[\w-]{27,42}(?![\w-])"),  # Facebook, in a URL
        ("ZXlK", r"\bZXlK[\w+/-]{40,}=*"),  # A JWT in base64
        (".ey", r"\bey[A-Za-z0-9]{17,8192}+\.ey[\w/-]{17,}+\.[\w/-]*+=*"),  # A JWT with spaces
        ("key-", r"\bkey-[0-9a-f]{32}\b"),  # Mailgun
    )
]
_PEM_IN_BASE64 = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{18,}=*")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----\s*+"
    # If the END line is missing, the key goes on for as long as the lines look like one.
    r"(?:((?:(?!-----).){1,16384}?)\s{0,80}-----END"
    r"|((?:\\n|\s*+(?:[0-9]+[\t→])?[\w+/=]{16,})+))",
    re.DOTALL,
)


def find_tokens(text: str, words: Iterable[Span]) -> Iterator[Span]:
    """Tokens of a known format, among the text's long words."""
    budget = ScanBudget(text)
    for start, end in words:
        word = text[start:end]
        yield from _find_prefixed(text, start, end, budget)
        if len(word) < 24 or (word.isalnum() and word.islower()):
            continue  # No other format is so short, or looks like a hash.
        for cue, form in _OTHER_FORMATS:
            if cue in word:
                hits = form.finditer(text, start, end)
                yield from (hit.span() for hit in hits if is_generated(hit[0][:_EXAMINED], 0))
        pem = "LS0t" in word and _PEM_IN_BASE64.search(text, start, end)
        if pem and re.search(b"PRIV|OPENSSH|ENCRYPTED", base64.b64decode(pem[0][:32])):
            yield pem.span()


def find_private_keys(text: str, start: int, end: int) -> list[Span]:
    return [key.span(key.lastindex or 0) for key in _PRIVATE_KEY.finditer(text, start, end)]


def _find_prefixed(text: str, at: int, end: int, budget: ScanBudget) -> Iterator[Span]:
    # Agents name a project's folder after its path, with a hyphen for every other sign.
    prefixes = _load_prefixes(as_in_folders=text.find("/-", at, end) >= 0)
    # A token begins at the word's start, after a sign, or after an escape such as `%20`.
    limit = min(end, at + len(text[at:end].rstrip(ascii_letters + digits)) + 5)
    while start := _START.search(text, at, limit):
        at = start.start() + 1
        for prefix, fewest in prefixes.get(start[0], ()):
            after = start.start() + len(prefix)
            if not text.startswith(prefix, start.start()):
                continue
            body = _BODY.match(text, after, min(end, after + _EXAMINED))
            if body and not budget.spend(len(body[0]) // 2):
                yield start.start(), end
                return
            if body and _is_body(body[0], prefix, fewest):
                at = (_BODY.match(text, after, end) or body).end()
                yield start.start(), at
                break


def _is_body(body: str, prefix: str, fewest: int) -> bool:
    """Whether what follows a prefix is the rest of a token, and not of a name or a path."""
    # Names have many short parts, where a token has a long one.
    longest = max(re.split(r"[_./:-]", body), key=len)
    if prefix in _COMMON_PREFIXES:
        return len(body) >= fewest and is_generated(longest, _SHORTEST_BODY)
    if not _DIGIT_OR_CAPITAL.search(body):
        return len(body) >= fewest and is_generated(longest, 30)
    if len(body) == fewest and (len(prefix) > 3 or body.isalnum()):
        return True
    if prefix.isalnum():  # A hash or a constant may begin alike, so the length must fit too.
        is_mixed = not ((prefix + body).isupper() or (prefix + body).islower())
        fits = fewest <= len(body) and (is_mixed or len(longest) in range(fewest, fewest + 5))
    else:
        fits = len(body) >= (fewest if len(prefix) < 4 else min(fewest, _SHORTEST_BODY))
    # A path with an id in it may begin with a short prefix too, but is of one case as a rule.
    is_sure = len(prefix) > 3 or not (body.islower() or "/" in body)
    return fits and (is_generated(longest, 14) or (is_sure and is_generated(body, fewest)))


@cache
def _load_prefixes(*, as_in_folders: bool) -> dict[str, list[tuple[str, int]]]:
    """Each prefix and the fewest characters that follow it, by its first three characters."""
    lines = [line.split() for line in PREFIXES_FILE.read_text().splitlines() if line[0] != "#"]
    listed = [(prefix, int(fewest)) for prefix, fewest in lines]
    table: dict[str, list[tuple[str, int]]] = {}
    for prefix, fewest in [*listed, *((prefix, 20) for prefix in _MORE_PREFIXES)]:
        table.setdefault(prefix[:3], []).append((prefix, fewest))
        if as_in_folders and prefix not in _COMMON_PREFIXES:
            hyphened = re.sub("[^A-Za-z0-9]", "-", prefix)
            table.setdefault(hyphened[:3], []).append((hyphened, fewest))
    return table
