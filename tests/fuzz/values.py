"""Values that parsers get wrong, and ways to put them where a sound one was."""

from copy import deepcopy

from hypothesis import strategies as st

ODD_NUMBERS = [
    *(0, -1, 1, 2**31, 2**53, 2**63 - 1, 2**63, -(2**63), 10**30, 10**400),
    *(0.5, -0.0, 1e308, -1e308),
]
ODD_TEXTS = [
    *("", " ", "\0", "a\0b", "\ud83d", "\udce9", "é", "\n", "{", "{}", "[]", "null", "-1", "²"),
    *("9" * 5000, "0001-01-01T00:00:00Z", "9999-12-31T23:59:59.9999Z", "<a>", "%", "%00", "["),
]
ODD_SCALARS = [None, True, False, *ODD_NUMBERS, *ODD_TEXTS]
# `st.characters` takes many seconds to make its tables.
CHARACTERS = st.integers(0, 0x10FFFF).map(chr)
ODD_KEYS = ["type", "text", "content", "id", "role", "name", ""]
SCALARS, KEYS = st.sampled_from(ODD_SCALARS), st.sampled_from(ODD_KEYS)
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=3,
)


def spliced(*pieces, most=8):
    """Texts made of a language's own pieces, which get further than random ones."""
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece, piece, CHARACTERS), max_size=most).map("".join)


def places_in(value):
    """Each object or list within it, with each of its keys."""
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys if isinstance(value, list | dict) else ():
        yield value, key
        yield from places_in(value[key])


@st.composite
def mutated(draw, value, replacements=JSON):
    """With one to three parts replaced or left out."""
    value = deepcopy(value)
    for _ in range(draw(st.integers(1, 3))):
        if places := list(places_in(value)):
            holder, key = places[draw(st.integers(0, len(places) - 1))]
            if draw(st.integers(0, 4)):
                holder[key] = deepcopy(draw(replacements))
            else:
                del holder[key]
    return value


@st.composite
def damaged(draw, data):
    """With a run of bytes replaced."""
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=4)) + data[start + draw(st.integers(0, 8)) :]
