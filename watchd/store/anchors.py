"""Anchors: phrases by which a session is found again. They are kept for ever."""

import re
import time
import unicodedata
from typing import NamedTuple

from watchd.store.database import StoreDatabase
from watchd.tail.records import scrub
from watchd.util.digest import digest

_SLUG_CHARACTERS = 48
# 256 of them, so that each stands for one byte.
_WORDS = """
acorn alder almond amber anvil apple apricot arbor aspen atlas autumn badger bamboo banjo barley
basil beacon beaver beetle berry birch biscuit bison blossom bobcat bramble breeze brook bugle
burrow butter cabin cactus camel candle canoe canyon caramel carrot castle cedar cello chalk cherry
chestnut cider cinder citrus clover cobalt cocoa comet compass condor copper coral cotton cougar
coyote crane crater cricket crocus crystal cypress dahlia daisy dingo dolphin donkey dragon drizzle
dune eagle ember emerald falcon feather fennel fern ferret fiddle finch fjord flint forest fossil
fountain galaxy garden garlic garnet gazelle gecko geyser ginger glacier goose gopher granite grape
gravel grove guava hammock harbor harvest hazel heather hedge heron hickory holly honey hornet
iguana indigo island ivory jackal jade jaguar jasmine juniper kayak kelp kestrel kettle kiwi koala
lagoon lantern larch lava lemon lemur lentil leopard lichen lilac linen lizard llama lobster lotus
lynx magpie mango maple marble marmot meadow melon meteor mink mint mitten monsoon moose mosaic moss
muffin mustard nectar nettle newt nutmeg oasis ocean olive onyx opal orchid osprey otter oyster
paddle panda papaya parrot parsley peach pebble pecan pelican penguin pepper pewter pigeon pine plum
pollen pony poppy prairie puffin pumpkin quail quartz quilt quince rabbit radish raisin raven reef
rhubarb ribbon river robin rowan saddle saffron salmon sapling satin sesame shrimp silver sorrel
sparrow spinach spruce squid summit sunset swan teapot thicket thistle thunder thyme tiger timber
topaz toucan trout trumpet tulip tundra turnip turtle valley vanilla velvet violet volcano waffle
walnut walrus weasel wheat willow winter wombat wren yarrow yodel zebra zenith zinnia
""".split()


class Anchor(NamedTuple):
    """A unique phrase that marks a place in a conversation."""

    phrase: str
    label: str | None
    #: Both are None unless it was made for a known session.
    provider: str | None
    session_id: str | None
    created_at: float


_COLUMNS = ", ".join(Anchor._fields)


def phrase_for(label: str | None, seed: str) -> str:
    entropy = digest(seed, size=6)
    if label is None:
        return "-".join(_WORDS[byte % len(_WORDS)] for byte in entropy[:4])
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", label.casefold()))
    slug = "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", bare)))
    return f"{slug[:_SLUG_CHARACTERS].rstrip('-') or 'anchor'}-{entropy.hex()}"


class AnchorStore:
    """The table ``anchors``."""

    def __init__(self, database: StoreDatabase) -> None:
        self._database = database

    async def add(
        self, phrase: str, label: str | None, provider: str | None, session_id: str | None
    ) -> None:
        sql = f"INSERT OR IGNORE INTO anchors ({_COLUMNS}) VALUES (?, ?, ?, ?, ?)"
        await self._database.change(sql, phrase, label, provider, session_id, time.time())

    async def get(self, phrase: str) -> Anchor | None:
        sql = f"SELECT {_COLUMNS} FROM anchors WHERE phrase = ?"
        rows = await self._database.query(sql, scrub(phrase).strip().lower())
        return Anchor(*rows[0]) if rows else None

    async def newest_first(self) -> list[Anchor]:
        rows = await self._database.query(f"SELECT {_COLUMNS} FROM anchors ORDER BY rowid DESC")
        return [Anchor(*row) for row in rows]
