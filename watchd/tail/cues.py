"""What a waiter can follow. Readers name cues without loading the event loop that follows them."""

from collections.abc import Callable, Hashable

#: Blocks, and gives another value once something has changed. All who follow it share its calls.
Probe = Callable[[], Hashable]
#: A path, the id of a process whose end matters, or a probe.
Cue = str | int | Probe
