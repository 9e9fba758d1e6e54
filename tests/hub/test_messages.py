"""Access to a hub is no way to prompt agents."""

from harness.receiver import Receiver


def test_a_session_on_another_machine_takes_no_message(fleet):
    laptop, build = fleet.joined("laptop"), fleet.joined("build")
    receiver = Receiver(build)
    build.sync()
    for name in (build.named(receiver.actor), receiver.actor.id):
        assert laptop.error("ask", name, "Go.", "--json")["error"] == "unsupported_condition"
    receiver.assert_nothing_posted()
