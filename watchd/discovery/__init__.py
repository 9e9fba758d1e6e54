"""Which agents are on this machine, and which of their sessions have changed.

registry.py makes one provider for each folder of each agent, and finds the session that a path or
a cursor names. changes.py watches a provider's folders. provider_errors.py keeps a fault in one
provider from failing a request that asks them all.
"""
