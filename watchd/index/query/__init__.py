"""Searching and reading one snapshot of the index. Everything here blocks.

``queries`` turns the user's text into a full-text match. ``ranking`` scores the rows that match.
``search``, ``recall``, ``transcript`` and ``anchors`` build the operations' results, with
``present`` masking their text.
"""
