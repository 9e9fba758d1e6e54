"""A short hash of some values, from which ids and marks are made."""

from hashlib import blake2b


def digest(*parts: object, size: int = 10) -> bytes:
    text = "\0".join(map(str, parts))
    return blake2b(text.encode(errors="surrogateescape"), digest_size=size).digest()
