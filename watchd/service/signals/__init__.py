"""The handlers of signals: sending one, and listing channels and the latest."""
