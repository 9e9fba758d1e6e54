"""What a wait reads: one `Source` for each target.

A source gives the events after a position, each with the target as it is once that event is
consumed. It consumes nothing itself, so the wait is free to return only some of them.

A session's sources are nested. `ExpectedSource` looks for a session that is not known yet,
`FollowingSource` goes on to another session when the conversation does, and `SessionSource` reads
one session, whose entries and state `EventCollector` turns into events.
"""
