"""An edit as the lines of a diff, for the web UI and the terminal UI."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal, NamedTuple, Self

from ccwatch_cli.display import counted
from ccwatch_cli.views.matches import best_place
from watchd.api.history import EditInfo

#: Beyond so many lines between the first change and the last, comparing takes too long.
_MOST_LINES_COMPARED = 2000
#: A diff that is cut keeps so many lines on each side of a change.
_CONTEXT_LINES = 3


class DiffLine(NamedTuple):
    """A line of a changed file, or with the sign `@` the heading of some."""

    sign: Literal["+", "-", " ", "@"]
    text: str


class Diff(NamedTuple):
    """One change to a file. The counts are of all its lines, even if it ``is_cut``."""

    path: str
    lines: list[DiffLine]
    added: int
    removed: int
    is_cut: bool = False

    @classmethod
    def of(cls, edit: EditInfo) -> Self:
        if "patch" in edit:
            lines = list(map(_line_of_patch, edit["patch"].removeprefix("@@\n").splitlines()))
        else:
            lines = _compare(edit.get("old", "").splitlines(), edit.get("new", "").splitlines())
        signs = [line.sign for line in lines]
        return cls(edit["path"], lines, signs.count("+"), signs.count("-"))

    def cut_to(self, characters: int, sought: re.Pattern[str] | None = None) -> Self:
        """The lines around what is ``sought``, and around as many of the changes as fit."""
        if sum(len(line.text) + 1 for line in self.lines) <= characters:
            return self
        shown, room = dict[int, DiffLine](), characters
        for number in self._most_wanted_first(sought):
            sign, text = self.lines[number]
            shown[number] = DiffLine(sign, _part_of(text, characters // 4, sought))
            if (room := room - len(shown[number].text) - 1) <= 0:
                break
        lines: list[DiffLine] = []
        for is_shown, run in groupby(range(len(self.lines)), shown.__contains__):
            numbers = list(run)
            lines += map(shown.__getitem__, numbers) if is_shown else [self._gap(numbers)]
        return self._replace(lines=lines, is_cut=True)

    def _most_wanted_first(self, sought: re.Pattern[str] | None) -> list[int]:
        centres = [number for number, line in enumerate(self.lines) if line.sign != " "]
        text = "\n".join(line.text for line in self.lines)
        if sought and (place := best_place(text, sought)) is not None:
            centres.insert(0, text.count("\n", 0, place))
        steps = sorted(range(-_CONTEXT_LINES, _CONTEXT_LINES + 1), key=abs)
        near = dict.fromkeys(centre + step for centre in centres for step in steps)
        return [number for number in near if 0 <= number < len(self.lines)]

    def _gap(self, numbers: list[int]) -> DiffLine:
        is_unchanged = all(self.lines[number].sign == " " for number in numbers)
        noun = "unchanged line" if is_unchanged else "more line"
        return DiffLine("@", f"… {counted(len(numbers), noun)}")


def _part_of(line: str, characters: int, sought: re.Pattern[str] | None) -> str:
    if len(line) <= characters:
        return line
    start = max(0, ((sought and best_place(line, sought)) or 0) - characters // 2)
    end = start + characters
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _line_of_patch(line: str) -> DiffLine:
    if line[:1] in ("+", "-"):
        return DiffLine("+" if line[0] == "+" else "-", line[1:])
    return DiffLine(" ", line[1:]) if line[:1] in (" ", "") else DiffLine("@", line)


def _compare(old: list[str], new: list[str]) -> list[DiffLine]:
    """Lines that only look equal count as changed: they differ in a secret, or in their ends."""
    from watchd.masking import MASK  # The terminal UI starts without the rules.

    look_equal = old == new
    comparable = [object() if look_equal or MASK in line else line for line in old]
    start = _shared_count(comparable, new)
    shared_end = _shared_count(comparable[start:][::-1], new[start:][::-1])
    before, after = comparable[start : len(old) - shared_end], new[start : len(new) - shared_end]
    changes = [("replace", 0, len(before), 0, len(after))]
    if len(before) + len(after) <= _MOST_LINES_COMPARED:
        changes = list(SequenceMatcher[object](None, before, after).get_opcodes())
    lines, rest = [DiffLine(" ", x) for x in old[:start]], old[start:]
    for change, old_start, old_end, new_start, new_end in changes:
        lines += (DiffLine(" " if change == "equal" else "-", x) for x in rest[old_start:old_end])
        if change != "equal":
            lines += (DiffLine("+", x) for x in after[new_start:new_end])
    return lines + [DiffLine(" ", x) for x in rest[len(before) :]]


def _shared_count(old: Sequence[object], new: Sequence[str]) -> int:
    """How many lines the two have in common from their starts."""
    differing = (number for number, (x, y) in enumerate(zip(old, new, strict=False)) if x != y)
    return next(differing, min(len(old), len(new)))
