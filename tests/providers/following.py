"""A waiter that goes on from each cursor that it is given."""

from providers.reading import EVERYTHING, told


class Follower:
    def __init__(self, engine, session, until=EVERYTHING, **request):
        self._engine = engine
        self.cursor = engine.arm(str(session), until=until, **request)
        self.events = []

    def news(self):
        """What has happened since it last asked. A gap fails the test."""
        events, rest = self._engine.drain(self.cursor)
        assert rest["status"] == "waiting", rest
        self.cursor = rest["cursor"]
        self.events += events
        return told(events)

    def gap(self):
        _, rest = self._engine.drain(self.cursor)
        self.cursor = rest["cursor"]
        return rest.get("gap_reason")


def found(engine, query, **options):
    return [
        each["session_id"] for each in engine.call("search", query=query, **options)["sessions"]
    ]
