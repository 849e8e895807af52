import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from forefault.errors import SettingsError
from forefault.patterns import TagPattern, covers
from forefault.settings import settings_from
from forefault.tags import TagMap


def mapping(*rules, **tags):
    return TagMap(settings_from({"tags": {"rules": list(rules)} | tags}))


def test_tag_without_a_rule_is_its_own_sensor():
    tag = mapping().resolve("flow", "p1")
    assert (tag.asset, tag.sensor, tag.scale, tag.offset, tag.mapped) == ("p1", "flow", 1, 0, False)
    assert (tag.word(" On"), tag.word("remote")) == (1, None)


def test_every_matching_rule_applies_and_the_first_wins():
    tags = mapping(
        {"match": "*.T", "scale": 0.1, "words": {"OFF": -1}},
        {"match": "{line}.{asset}.{sensor}", "asset": "{line}-{asset}", "scale": 5, "unit": "K"},
    )
    tag = tags.resolve("L1.P6.T")
    assert (tag.asset, tag.sensor, tag.scale, tag.unit, tag.word("off")) == ("L1-P6", "T", 0.1, "K", -1)


def test_rule_can_be_held_to_some_assets():
    tags = mapping({"match": "flow", "within": "pump-*", "scale": 3.6})
    assert [tags.resolve("flow", asset).scale for asset in ("pump-1", "fan-1", None)] == [3.6, 1, 1]


def test_others_can_be_ignored_and_an_earlier_rule_can_spare_a_tag():
    tags = mapping({"match": "_keep", "ignore": False}, {"match": "_*", "ignore": True}, others="ignore")
    assert [tags.resolve(tag) is not None for tag in ("_keep", "_drop", "other")] == [True, False, False]


@pytest.mark.parametrize(
    ("rule", "words"),
    [({"match": "{a}", "sensor": "{b}"}, "{b}"), ({"match": "a", "scale": 0}, "scale"), ({"match": "{a}{a}"}, "twice")],
)
def test_wrong_rule_is_explained(rule, words):
    with pytest.raises(SettingsError, match=re.escape(words)):
        mapping(rule)


@given(st.lists(st.sampled_from(["a", "ab", ".", "*", "{}"]), min_size=1, max_size=5), st.text("ab.", max_size=8))
def test_pattern_matches_as_the_lazy_regular_expression_does(parts, text):
    pattern = "".join(f"{{n{at}}}" if part == "{}" else part for at, part in enumerate(parts))
    regular = "".join({"*": ".*?", "{}": f"(?P<n{at}>.+?)"}.get(part, re.escape(part)) for at, part in enumerate(parts))
    expected = re.fullmatch(regular, text)
    assert TagPattern(pattern).match(text) == (expected and expected.groupdict())


@given(
    st.lists(st.sampled_from(["a", "+", "", "$x"]), min_size=1, max_size=3),
    st.booleans(),
    st.lists(st.sampled_from(["a", "b", "", "$x"]), min_size=1, max_size=4),
)
def test_filter_covers_the_topics_that_paho_says_it_does(levels, open_ended, topic):
    wide, narrow = "/".join(levels + ["#"] * open_ended), "/".join(topic)
    assert covers(wide, narrow) == topic_matches_sub(wide, narrow)
