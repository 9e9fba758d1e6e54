"""What older rules let into a hub is rewritten there, judged by a dump of the database."""

import pytest
from harness import until
from release.kept import Kept

SECRET = "zq7xw3rt9km4vb8n"
PLACES = """SELECT session, sequence, identity::text FROM messages
            UNION ALL SELECT stream, sequence, event->>'event_id' FROM events ORDER BY 1, 2, 3"""


@pytest.fixture
def old_hub(fleet, postgres):
    """The first release's dump, with a secret in every kind of row."""
    dump = Kept("0.1.0").hub.read_text()
    dump = dump.replace("The walrus sings.", f"The walrus has DB_PASS={SECRET}")
    dump = dump.replace("'walrus':2", f"'walrus':2 '{SECRET}':6")
    dump = dump.replace("\tGo.", f"\tDB_PASS={SECRET}").replace("Green", "DB_PASS=of-a-signal7")
    postgres.run("psql", "--set=ON_ERROR_STOP=1", fleet.database, input=dump.encode())
    fleet.sql(
        """INSERT INTO messages SELECT 1, n, 'user', 1, n, '', NULL, repeat('word ', 300) || %s
           FROM generate_series(3, 300) AS n""",
        f"DB_PASS={SECRET}",
    )
    return fleet


def remasked(fleet):
    done = "SELECT count(*) FROM remaskings WHERE rules > 1"
    until(lambda: fleet.sql(done) == [(2,)], "both sessions to be masked again")
    return fleet.dump().decode()


def test_the_first_release_s_rows_are_rewritten_in_place(old_hub):
    places = old_hub.sql(PLACES)
    reader = old_hub.joined("reader")
    reader.sync()
    dump = remasked(old_hub)
    assert SECRET not in dump
    assert "The walrus has DB_PASS=[masked]" in dump
    assert "DB_PASS=of-a-signal7" in dump
    assert old_hub.sql(PLACES) == places
    assert "walrus has" in str(reader.json("search", "walrus has", "--hub", "--json"))


@pytest.mark.parametrize(
    ("change", "is_read_again"),
    [
        ("UPDATE remaskings SET rules = 1 WHERE session = 1", True),
        ("UPDATE histories SET digest = 'more was sent' WHERE session = 1", True),
        ("SELECT 'Nothing is new.'", False),
    ],
)
def test_a_session_is_read_again_only_for_new_rules_or_an_old_machine_s_news(
    old_hub, change, is_read_again
):
    reader = old_hub.joined("reader")
    reader.sync()
    remasked(old_hub)
    reader.end_background()
    old_hub.sql("UPDATE messages SET text = %s WHERE session = 1 AND sequence = 2", f"PW={SECRET}")
    old_hub.sql(change)
    old_hub.sql("DELETE FROM remaskings WHERE session = 2")
    reader.start_daemon()
    remasked(old_hub)
    if is_read_again:
        until(lambda: SECRET.encode() not in old_hub.dump(), "the secret to go")
    else:
        assert SECRET.encode() in old_hub.dump()
