"""Writing protobuf."""


def message(*fields):
    """Each field is a number, and an integer, a text or bytes."""
    return b"".join(field(*each) for each in fields)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)
