"""Whatever an agent offers is accounted for, so that a new version shows its news."""

import pytest
from rig.support import SUPPORT

from . import features  # noqa: F401  (It registers the scenarios.)
from .offers import CATEGORIES, PLAYED, listed, offered
from .plans import Plan, compose, scenarios_of

for_each_agent = pytest.mark.parametrize("name", ["claude", "codex"])


@for_each_agent
def test_the_list_has_just_what_the_agent_offers(world, agents, name):
    on_a_list = sorted(feature for table in listed(name).values() for feature, _ in table)
    assert on_a_list == sorted(offered(world, name))


@for_each_agent
def test_each_feature_has_scenarios_that_exist_or_a_reason(name):
    tables = listed(name)
    assert set(tables) <= set(CATEGORIES)
    named = {scenario for _, names in tables.pop(PLAYED) for scenario in names.split() or [""]}
    assert named - {each.name for each in scenarios_of(name)} == set()
    assert all(reason.endswith(".") for table in tables.values() for _, reason in table)


def test_the_first_450_seeds_play_every_scenario_with_every_agent():
    plans = [compose(seed) for seed in range(450)]
    for name in SUPPORT:
        played = {each for plan in plans if plan.agent == name for each in plan.scenarios}
        assert set(scenarios_of(name)) - played == set(), name
    assert [Plan.parse(str(plan)) for plan in plans] == plans
