"""What providers are built from.

A provider whose sessions are files begins with file_provider.py. It reads them with
readers/jsonl.py if they only grow, with readers/snapshots.py if they change in place, and with
mirrored/ if each is written in several formats. Every decoder begins with decoding.py.
"""
