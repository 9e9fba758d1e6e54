"""Searching and reading one snapshot of the index. Everything here blocks.

``queries`` turns the user's text into a full-text match. ``ranking`` scores the rows that match.
``search``, ``recall``, ``transcript``, ``anchors`` and ``compaction`` each build an operation's
result, with ``present`` masking its text.
"""
