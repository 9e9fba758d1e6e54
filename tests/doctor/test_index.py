import pytest


@pytest.fixture
def index(desk, engine, claude):
    claude.turn()
    engine.call("sync")
    engine.local.service.indexer.database.checkpoint()
    engine.restart()
    return desk.home / ".ccwatch/index/index.db"


def about_the_index(desk, code=0):
    findings = desk.json("doctor", code=code)["findings"]
    return [each for each in findings if "/index/" in each.get("path", "")]


def test_a_sound_index_is_left_as_it_is(desk, index):
    before = index.read_bytes()
    assert [each["message"] for each in about_the_index(desk)] == [f"{index} is sound."]
    assert index.read_bytes() == before


def test_skipped_lines_are_counted(desk, engine, claude, index):
    claude.append(b"not a record\n" * 2)
    engine.call("sync")
    sound, skipped = about_the_index(desk)
    assert (sound["skipped_lines"], skipped["level"]) == (2, "warning")
    assert "2 unreadable lines" in skipped["message"]


@pytest.mark.parametrize("offset", [0, 3 * 8192], ids=["header", "middle"])
def test_damage_is_a_problem_whose_cure_leaves_a_warning_of_the_copy(desk, engine, index, offset):
    with index.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 100)
    [damage] = about_the_index(desk, code=1)
    assert "`ccwatch sync --force`" in damage["cure"]

    engine.call("sync", force=True)

    sound, aside = about_the_index(desk)
    assert (sound["level"], aside["level"]) == ("ok", "warning")
    assert "damaged-" in aside["path"]
