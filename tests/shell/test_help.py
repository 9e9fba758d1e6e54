"""``--help``, of every command and at several widths."""

import inspect
import re

import click
import pytest
from release.parts import commands, name_of


def words_of(text):
    return text.replace("\b", "").split()


def test_the_commands_are_listed_once_each_under_headings(box):
    shown = box.run("--help").stdout
    sections = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", shown, re.MULTILINE))
    del sections["Options"]
    listed = [re.findall(r"^  (\S+)", rows, re.MULTILINE) for rows in sections.values()]
    top = [x for x in commands() if x.parent and not x.parent.parent and not x.command.hidden]
    assert [name for names in listed for name in names] == [x.info_name for x in top]
    assert all(2 < len(names) < 10 for names in listed)


@pytest.mark.parametrize("width", [52, 64, 80])
def test_no_help_is_cut_or_broken_inside_a_word(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    for context in commands():
        command, shown = context.command, context.get_help()
        texts = [command.help, *(getattr(each, "help", None) for each in command.params)]
        if isinstance(command, click.Group):
            own = (command.get_command(context, name) for name in command.list_commands(context))
            texts += [x.help.partition("\n\n")[0].partition(". ")[0] for x in own if not x.hidden]
        texts += command.collect_usage_pieces(context)
        hidden = {each.help for each in command.params if getattr(each, "hidden", False)}
        for text in set(filter(None, texts)) - hidden:
            whole = " ".join(words_of(inspect.cleandoc(text)))
            assert whole in " ".join(words_of(shown)), name_of(context)
        # An option's choices and a line to copy are not broken, so they alone may be wider.
        wide = [x for x in shown.splitlines() if len(x) > width and x.strip() not in command.help]
        assert [x for x in wide if not re.fullmatch(r"  --\S+ \S+", x)] == [], name_of(context)
