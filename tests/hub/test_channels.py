"""`channels` on a machine that has joined a hub."""

KEY = "sk-ant-api03-" + "aB3dE6gH9" * 10


def test_the_hubs_channels_are_listed_among_the_machines_own(fleet):
    laptop, build = fleet.joined("laptop"), fleet.joined("build")
    build.run("signal", "hub:deploy", "First")
    laptop.run("signal", "local", "Second")
    build.run("signal", "hub:deploy", f"Use {KEY}")
    laptop.start("wait", "on", "--channel", "hub:deploy", "--channel", "hub:quiet")
    laptop.await_waits(1)

    listed = laptop.json("channels", "--json", "--reveal")["channels"]
    assert [(each["channel"], each["count"], len(each["waiters"])) for each in listed] == [
        ("hub:quiet", 0, 1),
        ("hub:deploy", 2, 1),
        ("local", 1, 0),
    ]
    assert listed[1]["last_signal"]["excerpt"] == "Use [masked]"

    fleet.postgres.stop()
    try:
        done = laptop.run("channels")
    finally:
        fleet.postgres.start()
    assert "Second" in done.stdout and "The hub is away" in done.stderr
