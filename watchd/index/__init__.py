"""One searchable index of what every agent said and saw.

``Index`` in index.py is the front door. Before it answers, ``access`` has the ``Indexer`` catch up
with the transcripts, and then runs the query in a thread on one snapshot of the database. Where the
file cannot be written, what it lacks is indexed in memory for that one answer.

A document is a session or a memory file, and a row is one of its messages, tool calls or results.
``ingest`` makes rows from transcripts, ``storage`` keeps them in SQLite, ``query`` makes results
from them, and ``semantic`` adds search by meaning. specs/index.md has the format and its reasons.
"""
