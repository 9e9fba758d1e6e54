"""The scenarios, and how a seed composes them into the plan of a run."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from rig.support import SUPPORT

HEADLESS, TERMINAL = "headless", "terminal"
#: Codex offers its default model other tools than a model that it does not know.
CLAUDE, CODEX_DEFAULT, CODEX_OTHER = ("claude",), ("codex",), ("codex-other",)
CODEX = CODEX_DEFAULT + CODEX_OTHER
#: These have only the scenarios that any agent can play, and each has one setup of its own name.
OTHERS = tuple(name for name in SUPPORT if name not in CLAUDE + CODEX)
EVERY = CLAUDE + CODEX + OTHERS
#: The chance of a terminal, for a scenario that can run either way.
TERMINAL_SHARE = 0.3


class Slot(IntEnum):
    """The part of a run that a scenario decides. They are applied in this order."""

    OPTION = 1
    START = 2
    STEP = 3
    END = 4


@dataclass(frozen=True)
class Scenario:
    name: str
    slot: Slot
    #: Takes the run, and for a step or an end also the script to add to.
    apply: Callable
    setups: tuple[str, ...]
    modes: tuple[str, ...]
    #: Two scenarios that claim the same thing are never composed.
    claims: frozenset[str]
    #: How often it joins another scenario. One that takes long has 0.
    weight: float
    #: Whether a subagent may take this step too.
    nests: bool

    def fits(self, setup, mode):
        return setup in self.setups and mode in self.modes


SCENARIOS: list[Scenario] = []


def scenario(slot, setups=CLAUDE + CODEX, mode=None, *, name="", claims="", weight=1, nests=False):
    def register(apply):
        modes = (mode,) if mode else (HEADLESS, TERMINAL)
        own = [slot.name] if slot in (Slot.START, Slot.END) else []
        claimed = frozenset(claims.split() + own)
        label = name or apply.__name__.replace("_", "-")
        SCENARIOS.append(Scenario(label, slot, apply, setups, modes, claimed, weight, nests))
        return apply

    return register


def setups_of(agent):
    return CODEX if agent == "codex" else (agent,)


def scenarios_of(agent):
    return [each for each in SCENARIOS if set(each.setups) & set(setups_of(agent))]


@dataclass(frozen=True)
class Plan:
    setup: str
    mode: str
    names: tuple[str, ...]
    #: Decides the details: pauses, what subagents do, and when the wait begins.
    seed: int = 0

    @property
    def agent(self):
        return self.setup.partition("-")[0]

    @property
    def scenarios(self):
        fitting = {each.name: each for each in SCENARIOS if each.fits(self.setup, self.mode)}
        return sorted((fitting[name] for name in self.names), key=lambda each: each.slot)

    def __str__(self):
        return f"{self.setup}:{self.mode}:{','.join(self.names)}:{self.seed}"

    @classmethod
    def parse(cls, text):
        setup, mode, names, seed = text.split(":")
        plan = cls(setup, mode, tuple(names.split(",")), int(seed))
        known = {each.name for each in SCENARIOS if each.fits(setup, mode)}
        if unknown := set(plan.names) - known:
            raise ValueError(f"{setup} has no {mode} scenario {', '.join(sorted(unknown))}")
        return plan


def compose(seed):
    """Seeds take the agents and their scenarios in turn, and add others to each at random."""
    chance = random.Random(seed)
    turn, place = divmod(seed, 3)
    if place < 2:
        agent = ("claude", "codex")[place]
    else:  # The others share every third seed.
        turn, place = divmod(turn, len(OTHERS))
        agent = OTHERS[place]
    leads = sorted(scenarios_of(agent), key=lambda each: each.name)
    random.Random(0).shuffle(leads)
    lead = leads[turn % len(leads)]
    setup = chance.choice([s for s in lead.setups if s in setups_of(agent)])
    mode = lead.modes[-1 if chance.random() < TERMINAL_SHARE else 0]
    chosen = [lead]
    slots = [Slot.STEP] * chance.randint(1, 4)
    slots += [slot for slot in (Slot.OPTION, Slot.OPTION, Slot.START) if chance.random() < 0.4]
    slots += [Slot.END] * (chance.random() < 0.35)
    for slot in slots:
        taken = {claim for each in chosen for claim in each.claims}
        free = [
            each
            for each in SCENARIOS
            if each.slot == slot and each.fits(setup, mode) and each.weight
            if each not in chosen and not each.claims & taken
        ]
        if free:
            chosen += chance.choices(free, [each.weight for each in free])
    chance.shuffle(chosen)
    return Plan(setup, mode, tuple(each.name for each in chosen), seed)


def each_alone():
    return [
        Plan(setup, mode, (each.name,))
        for each in SCENARIOS
        for setup in each.setups
        for mode in each.modes
    ]
