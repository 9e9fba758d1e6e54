"""From files that other programs are writing to whole records. It knows no agent.

A file is opened as a ``Blob`` (blobs.py), cut into lines (lines.py) and parsed into records
(records.py). A ``Mark`` (marks.py) is a place in it that can be verified later, and a ``Gap`` says
that it no longer holds. A ``Chain`` (chain.py) reads a session's several files as one. catalog.py
lists the files, and notify.py says when to look at one again.
"""
