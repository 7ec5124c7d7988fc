"""Phase names."""

import pytest

from eosplug.core.phases import Matter, Phase, list_components, select_pure_phases


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bcc", {Matter.SOLID}),
        ("Liquid metal", {Matter.LIQUID}),
        ("supercritical gas", {Matter.FLUID}),
        ("solid+fluid", {Matter.SOLID, Matter.FLUID}),
        ("liquid+vapor", {Matter.LIQUID, Matter.VAPOUR}),
    ],
)
def test_phase_name_gives_states_of_matter(name, expected):
    assert Phase(name).states_of_matter == expected


def test_sublimation_has_no_melt():
    assert Phase("fcc+vapour").has_solid
    assert not Phase("fcc+vapour").has_melt
    assert Phase("fcc+liquid").has_melt


def test_components_include_phases_that_occur_only_in_mixtures():
    names = ["solid", "condensed+vapour", "solid+fluid", "fluid"]
    assert select_pure_phases(names) == ["solid", "fluid"]
    assert list_components(names) == ["solid", "condensed", "vapour", "fluid"]
