"""Holds a history to the guarantee that a message is delivered once, and gets its own answer."""

from itertools import combinations


def answer_to(text):
    """What a receiver answers. No two messages in a campaign have the same text."""
    return f"The answer to {text}"


def message_violations(asks, takings, ends):
    """Pairs of a rule and a detail."""
    for text in dict.fromkeys(each.text for each in (*asks, *takings)):
        ids = {ask.message_id for ask in asks if ask.text == text} - {None}
        taken = [each for each in takings if each.text == text]
        own = {(end.outcome, end.said) for end in ends if end.message_id in ids}
        if len(taken) > 1 or len(ids) > 1:
            yield "doubled message", text
        if ids and not own:
            yield "lost message", f"{text} was neither answered nor failed"
        for outcome, said in own:
            if rule := _fault_in(outcome, said, text, taken):
                yield rule, f"{text} ended as {outcome}: {said}"
    yield from _order(asks, takings)


def _fault_in(outcome, said, text, taken):
    is_answered = any(each.is_answered for each in taken)
    if outcome != "completed":
        return "false failure" if is_answered else None if said else "failure with no reason"
    if not taken:
        return "lost message"
    return None if is_answered and said == answer_to(text) else "wrong answer"


def _order(asks, takings):
    """One that was acknowledged before another was first sent must be taken before it."""
    sent, acknowledged = {}, {}
    for ask in asks:
        sent.setdefault(ask.text, ask.began)
        if ask.message_id:
            acknowledged.setdefault(ask.text, ask.ended)
    for earlier, later in combinations(dict.fromkeys(each.text for each in takings), 2):
        if later in acknowledged and acknowledged[later] < sent.get(earlier, 0):
            yield "message out of order", f"{earlier} was taken before {later}"
