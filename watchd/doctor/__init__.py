"""Looking over the whole set-up. It changes nothing, and needs nothing to be in order.

A check is a generator of findings. ``examine`` lists the checks and runs them all.
"""
