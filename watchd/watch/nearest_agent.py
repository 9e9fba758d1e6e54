"""Which of several agents' claims to a caller is right. It blocks."""

import math
from collections.abc import Sequence

from watchd.agents import USUAL
from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.kit.programs import PROGRAMS, command_of
from watchd.providers.presence import Claim
from watchd.system import processes


def nearest_claim(
    claims: Sequence[tuple[Provider, Claim]], caller: Caller, ancestors: Sequence[int]
) -> tuple[Provider, Claim] | None:
    """The claim of the nearest agent. None if that agent shows no session.

    An agent passes its variables on to all below it, also to another agent that it starts. So a
    claim does not count if the process of another agent lies between the caller and its own.
    """
    ranked = sorted(claims, key=lambda pair: (pair[1].distance, -pair[1].since))
    if not ranked:
        return None
    provider, claim = best = ranked[0]
    is_placed = math.isfinite(claim.distance)
    between = ancestors[1 : max(int(claim.distance), 0)] if is_placed else ancestors[1:]
    for pid in between:
        if (agent := command_of(pid).program) not in PROGRAMS:
            continue
        # These two run commands through further processes of their own, and name each session.
        if agent in USUAL and (agent == provider.name or not is_placed):
            return best
        unplaced = (x for x in ranked if x[0].name == agent and math.isinf(x[1].distance))
        if own := next(unplaced, None):
            return own
        return None if is_placed or _has_inherited(pid, claim, caller) else best
    return best


def _has_inherited(pid: int, claim: Claim, caller: Caller) -> bool:
    names = (name for name, value in caller.env.items() if value == claim.session_id)
    return any(processes.variable_of(pid, name) == claim.session_id for name in names)
