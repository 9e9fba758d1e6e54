"""All sessions at once, for `ps`, `tail` and the UIs.

`live` takes one look at each live session, `ended` keeps those that have ended lately, and `rows`
describes both. `timeline` lists a session's turns, and `follow_all` runs a wait on each session
that changes. All use the same `SessionState` as a wait, so they agree with it.
"""
