"""The mean reciprocal rank of the right session, for model-labelled questions about code."""

from harness.meaning import use_model
from index.coding import by_recall, by_search, mean, play, reciprocal_ranks

from benchmarks.measuring import Figure, connected


def measure(box):
    questions = play(box)
    use_model(box)
    call = connected(box)

    def ranks(ask):
        return {kind: reciprocal_ranks(ask, own) for kind, own in questions.items()}

    words, plain = ranks(by_search(call, "words")), ranks(by_recall(call))
    call("sync", embed=True)
    for name, own, others in (
        ("hybrid", ranks(by_search(call, "hybrid")), {"words": words, "recall, no model": plain}),
        ("recall", ranks(by_recall(call)), {"no model": plain}),
    ):
        for kind in questions:
            best = max(mean(each[kind]) for each in others.values())
            note = "; ".join(f"{other} {mean(each[kind]):.2f}" for other, each in others.items())
            note += f"; hit@10 {sum(map(bool, own[kind].values()))} of {len(own[kind])}"
            yield Figure(
                f"{name}, {kind}", mean(own[kind]), round(best, 3), "", note, is_floor=True
            )
