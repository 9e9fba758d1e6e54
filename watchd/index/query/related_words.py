"""Other ways to say a word: its irregular forms, and what programmers use in its place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

Phrase = tuple[str, ...]

_LONGEST_PHRASE = 4
_IRREGULAR = """begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, die dying, draw drew drawn,
    drive drove driven, eat ate eaten, fall fell fallen, feel felt, find found, fly flew flown,
    forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone,
    grow grew grown, hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known,
    lead led, leave left, lose lost, make made, mean meant, meet met, overwrite overwrote
    overwritten, pay paid, rebuild rebuilt, rewrite rewrote rewritten, run ran, say said, see saw
    seen, sell sold, send sent, shrink shrank shrunk, sleep slept, speak spoke spoken, speed sped,
    spend spent, stick stuck, take took taken, teach taught, tell told, think thought, throw threw
    thrown, undo undid undone, wake woke woken, win won, write wrote written"""
_FORMS = {form: forms for forms in map(str.split, _IRREGULAR.split(",")) for form in forms}


def irregular_forms(word: str) -> Sequence[str]:
    """Those of the word, which no stemmer finds."""
    return next((_FORMS[base] for base in _bases_of(word) if base in _FORMS), ())


def inflections(word: str) -> list[str]:
    """Its likely forms. Some are no words, which costs less than looking them up."""
    if len(word) < 3 or not word.isalpha():
        return [word]
    stem, doubled = word.removesuffix("e"), word + word[-1]
    forms = [word, f"{word}s", f"{stem}es", f"{stem}ed", f"{stem}ing", *_FORMS.get(word, ())]
    if word.endswith("y"):
        return [*forms, f"{word[:-1]}ies", f"{word[:-1]}ied"]
    return [*forms, f"{doubled}ed", f"{doubled}ing"] if word[-2] in "aeiou" else forms


def related_to(tokens: Sequence[str]) -> dict[str, dict[Phrase, None]]:
    """For each token: what may stand for it, or for a phrase that it is a part of."""
    related: dict[str, dict[Phrase, None]] = defaultdict(dict)
    for start in range(len(tokens)):
        for length in range(1, min(_LONGEST_PHRASE, len(tokens) - start) + 1):
            phrase = tuple(tokens[start : start + length])
            for others in _entries().get(phrase, ()):
                for token in phrase:
                    related[token] |= dict.fromkeys(others)
    return related


def spellings(phrase: Phrase) -> Iterator[Phrase]:
    """With its first or its last word inflected, as in "rolled back" and "rate limits"."""
    yield from ((form, *phrase[1:]) for form in inflections(phrase[0]))
    if len(phrase) > 1:
        yield from ((*phrase[:-1], form) for form in inflections(phrase[-1])[1:])


def _bases_of(word: str) -> list[str]:
    stem = word.removesuffix("ing")
    return [word, word.removesuffix("s"), stem, f"{stem}e"]


@cache
def _entries() -> dict[Phrase, list[list[Phrase]]]:
    """By each spelling of an entry: the other entries of each line that has it."""
    entries: dict[Phrase, list[list[Phrase]]] = defaultdict(list)
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            same, _, signs = line.partition(" > ")
            for entry in (alike := _phrases_in(same)):
                others = [each for each in alike if each != entry] + _phrases_in(signs)
                for spelling in spellings(entry):
                    entries[spelling].append(others)
    return entries


def _phrases_in(text: str) -> list[Phrase]:
    return [tuple(each.split()) for each in text.split(",") if each]
