"""The mean reciprocal rank of the very message that answers a model-labelled question on work."""

from harness.meaning import use_model
from index import coding, work

from benchmarks.measuring import Figure, connected


def measure(box):
    questions = work.play(box)
    coding.play(box)  # Its conversations are on like subjects, and so mislead.
    use_model(box)
    call = connected(box)
    for way, options in (("no model", {}), ("the model", {"embed": True})):
        call("sync", **options)
        for name in work.SETS:
            ranks = {x: work.reciprocal_ranks(call, questions[name, x]) for x in work.KINDS}
            every = {text: rank for own in ranks.values() for text, rank in own.items()}
            note = "; ".join(f"{kind} {coding.mean(own):.2f}" for kind, own in ranks.items())
            note += f"; hit@10 {sum(map(bool, every.values()))} of {len(every)}"
            yield Figure(f"{name}, with {way}", coding.mean(every), None, "", note)
