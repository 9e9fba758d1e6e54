"""Searching and reading one snapshot of the index. Everything here blocks.

``queries`` turns the user's text into a full-text match. ``ranking`` scores the rows that match.
``search``, ``recall``, ``reading`` and ``anchors`` build the operations' results, with
``results`` masking their text.
"""
