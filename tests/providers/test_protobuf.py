import pytest
from providers.wire import message

from watchd.providers.kit.readers.protobuf import Fields


def test_fields_are_found_by_their_path_past_others_of_every_kind():
    fixed = b"\x09" + bytes(8) + b"\x15" + bytes(4)
    fields = Fields(fixed + message((300, message((1, "old"), (1, "a\0b"), (2, 2**40)))))

    assert fields.text(300, 1) == "a\ufffdb"
    assert fields.repeated(300, 1) == [b"old", b"a\0b"]
    assert fields.integer(300, 2) == 2**40
    assert (fields.text(7, 1), fields.integer(300, 1)) == ("", 0)


@pytest.mark.parametrize("data", [b"\x0a\x05abc", b"\x08\x80", b"\x00\x00", b"\x0f", b"\xff" * 20])
def test_what_is_no_message_is_refused(data):
    with pytest.raises(ValueError, match="protobuf"):
        Fields(data)
