"""Holds a history to the guarantee that a wake prompts once, in the terminal that asked."""


def wake_violations(dues, prompts):
    """Pairs of a rule and a detail."""
    for due in dues:
        own = [prompt for prompt in prompts if prompt.cursor == due.cursor]
        about = f"{due.terminal}'s wake for {due.cursor}"
        if not own:
            yield "lost wake", about
        if len(own) > 1:
            yield "doubled wake", about
        if any(prompt.terminal != due.terminal for prompt in own):
            yield "wake in another terminal", about
        if any(prompt.ended < due.began for prompt in own):
            yield "early wake", about
