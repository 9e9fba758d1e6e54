"""One package for each agent: where its sessions lie, how to read them, and who is alive.

A ``Provider`` (base.py) lists the sessions in one folder of one agent, and makes a ``Reader``
(reading.py) for each. The reader feeds records to the agent's decoder, which does no I/O and tells
``Turns`` (turns.py) what each record is. ``Turns`` decides where a turn ends, by the same rules for
every agent, and gives the entries of model.py that both waits and the index use.

parts/ has the interfaces of what only some agents allow, and kit/ has what agents share.
docs/adding-a-provider.md says how to add one.
"""
