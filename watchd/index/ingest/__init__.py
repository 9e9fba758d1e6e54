"""Reading transcripts into the index.

The ``Indexer`` works in rounds. ``backlog`` compares the files with the index to find the sessions
that need reading, and ``batches`` reads them, in a thread or, for much, in ``bulk``'s workers. A
``SessionIndexer`` appends what a session has gained. After any other change it reads the session
again, and ``merging`` compares the entries with the rows, so that each row keeps its sequence.
"""
