"""Putting settings, a skill or an extension into one file, in memory, and taking them out again."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from msgspec import UNSET

from watchd.install.clients.base import NAME, Keys, ListItem, Setting
from watchd.install.document import SettingsDocument, dotted
from watchd.install.files import FileDraft
from watchd.install.receipts import Receipt, WrittenSetting, digest_of


class SettingsEdit:
    """The changes to one settings file, with the receipt by which they can be taken back."""

    def __init__(self, document: SettingsDocument, receipt: Receipt | None) -> None:
        self.draft = document
        self.receipt = deepcopy(receipt) or Receipt(digest=digest_of(document.text))
        #: What was done, for the user.
        self.actions: list[str] = []
        self._is_untouched = self.receipt.digest == digest_of(document.text)
        self._made_now: list[Keys] = []

    def apply(self, settings: Sequence[Setting]) -> None:
        """Also takes back what an earlier install wrote and this one does not want."""
        self.receipt.created |= not self.draft.exists
        for written in list(self.receipt.traces):
            if not any(_records(written, setting) for setting in settings):
                self._take_back(written)
        for setting in settings:
            if not self.draft.holds(setting):
                self._write(setting)
        if self.draft.splices:
            self.receipt.splices += self.draft.splices
            self.receipt.digest = digest_of(self.draft.text)
            if not self._is_untouched:  # The splices would undo somebody else's edit.
                self.receipt.splices, self.receipt.digest = [], ""

    def revert(self) -> None:
        exact = self.draft.text
        for keys in self.receipt.containers:
            # What others added to our server goes too, since a server with no command is an error.
            if keys[-1] == NAME and self.draft.get(keys) is not UNSET:
                self.draft.delete(keys)
                self.actions.append(f"removed {dotted(keys)}")
        for written in self.receipt.traces[::-1]:
            self._take_back(written)
        for keys in reversed(self.receipt.containers):
            if self.draft.get(keys) in ({}, []):
                self.draft.delete(keys)
        if self._is_untouched:
            for splice in reversed(self.receipt.splices):
                exact = splice.undo(exact)
            self.draft.text = exact
        if self.receipt.created and self.draft.is_blank:
            self.draft.exists = False

    def _write(self, setting: Setting) -> None:
        keys, value, old = setting.keys, setting.value, self.draft.get(setting.keys)
        if not isinstance(setting, ListItem):
            self._put(keys, value)
            written = WrittenSetting(keys, value, replaced=old)
            action = f"{'added' if old is UNSET else 'replaced'} {dotted(keys)}"
        else:
            if old is UNSET:
                self._put(keys, [value])
                self._note_container(keys)
            else:
                self.draft.put((*keys, len(old)), value)
            written = WrittenSetting(keys, value, is_item=True)
            action = f"added {_label(value)} to {dotted(keys)}"
        for earlier in [each for each in self.receipt.traces if _records(each, setting)]:
            self.receipt.traces.remove(earlier)
            if earlier.value == old:
                written.replaced = earlier.replaced
        self.receipt.traces.append(written)
        own = [made for made in self._made_now if made[-1] == NAME and made == keys[: len(made)]]
        self.actions.append(f"added {dotted(own[0])}" if own else action)

    def _put(self, keys: Keys, value: Any) -> None:
        """With whatever tables are missing on the way."""
        parent = keys[:-1]
        if parent and self.draft.get(parent) is UNSET:
            self._put(parent, {keys[-1]: value})
            self._note_container(parent)
        else:
            self.draft.put(keys, value)

    def _note_container(self, keys: Keys) -> None:
        self._made_now.append(keys)
        if keys not in self.receipt.containers:
            self.receipt.containers.append(keys)

    def _take_back(self, written: WrittenSetting) -> None:
        """Unless the user has changed it since, which makes it theirs."""
        self.receipt.traces.remove(written)
        value, name = self.draft.get(written.keys), dotted(written.keys)
        if written.is_item:
            if isinstance(value, list) and written.value in value:
                self.draft.delete((*written.keys, value.index(written.value)))
                self.actions.append(f"removed {_label(written.value)} from {name}")
        elif value == written.value and written.replaced is UNSET:
            self.draft.delete(written.keys)
            self.actions.append(f"removed {name}")
        elif value == written.value:
            self.draft.put(written.keys, written.replaced)
            self.actions.append(f"restored {name}")


class OwnFileEdit:
    """A whole file, which is ccwatch's for as long as nobody else has changed it."""

    def __init__(self, path: Path, receipt: Receipt | None, kind: str) -> None:
        self.draft, self.kind = FileDraft(path), kind
        self.receipt = deepcopy(receipt) or Receipt()
        self.actions: list[str] = []
        #: Somebody else's text is there, and stays.
        self.is_foreign = self.draft.exists and self.receipt.digest != digest_of(self.draft.text)

    def apply(self, text: str) -> None:
        if self.draft.text == text:
            self.is_foreign = False
        elif not self.is_foreign:
            self.actions.append(f"{'updated' if self.draft.exists else 'added'} the {self.kind}")
            self.draft.text, self.draft.exists = text, True
            self.receipt = Receipt(created=True, digest=digest_of(text))

    def revert(self) -> None:
        if self.draft.exists and not self.is_foreign:
            self.actions.append(f"removed the {self.kind}")
            self.draft.exists = False


def _records(written: WrittenSetting, setting: Setting) -> bool:
    return written.keys == setting.keys and (not written.is_item or written.value == setting.value)


def _label(value: object) -> str:
    return value if isinstance(value, str) else "an entry"
