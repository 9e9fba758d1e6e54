"""Waiting: from a request to a cursor, and from a cursor to the events that follow it.

A watch is a set of conditions on some targets, which are sessions and channels. `request` checks
what was asked, and `arming` finds the position in each target from which events count. A cursor is
the watch with those positions, as text. Nothing is queued: each wait derives its events afresh from
what lies after the positions, so the same cursor gives the same events.

`waiting` is the loop of one wait. It reads one source for each target (`sources`), and sleeps until
a cue says that a file or a process has changed. Waiters on one session share the reading
(`subscriptions`, `shared_reader`). What a transcript cannot show, such as a kill, comes from the
provider's presence, and `state` joins the two. `truncate` and `pages` fit the result to its caller.
"""
