"""Reading what other machines have sent.

A wait begins in ``arming``. Then ``source`` fetches pages of the target's stream, and
``page_reader`` turns each into events. ``sessions`` and ``search`` answer for history.
"""
