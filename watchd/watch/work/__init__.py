"""The condition `done`: where a piece of work begins and ends. specs/done.md has the rules.

Work is a turn and the turns that belong with it. At each pause between turns, `rules` judges
whether it goes on. `events` applies that while a wait reads forward, and `start` applies it at
arming, to find where the present work began. `effects` lists what the work changed.

Two things bear on a pause that no transcript shows: the session's own waits and wakes (`own_waits`,
`deadlocks`), and the end of its process (`process_ends`).
"""
