"""Whatever an agent offers is accounted for, so that a new version shows its news."""

import pytest

from . import features  # noqa: F401  (It registers the scenarios.)
from .offers import CATEGORIES, PLAYED, listed, offered
from .plans import SCENARIOS, Plan, compose, scenarios_of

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


def test_the_first_300_seeds_play_every_scenario():
    plans = [compose(seed) for seed in range(300)]
    assert set(SCENARIOS) - {each for plan in plans for each in plan.scenarios} == set()
    assert [Plan.parse(str(plan)) for plan in plans] == plans
