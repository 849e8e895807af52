"""The snippets in the docs, run on the messages that stand beside them."""

import re
from pathlib import Path

import pytest
from paho.mqtt.client import topic_matches_sub

from daemon.formats import Decoder
from forefault.settings import load_settings
from forefault.settings.sources import DEFAULT_SOURCES
from forefault.tags import TagMap
from tests.support.decoding import listed, message

DOCS = Path(__file__).parents[3] / "docs"
SECTIONS = (DOCS / "gateways.md").read_text().split("\n## ")[1:]


def block(text, language):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def settings_of(text, folder, *overrides):
    (folder / "config.yaml").write_text(block(text, "yaml"))
    return load_settings(folder / "config.yaml", overrides)


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_gateway_snippet_gives_the_readings_in_its_table(section, tmp_path):
    chosen = Decoder(settings_of(section, tmp_path))
    sent = [line.split(" ", 1) for line in block(section, "text").splitlines()]
    assert all(any(topic_matches_sub(wanted, topic) for wanted in chosen.filters) for topic, _ in sent)
    decoded = chosen.decode(
        [message(topic, bytes.fromhex(body[2:]) if body[:2] == "0x" else body) for topic, body in sent]
    )
    expected = re.findall(r"^\| (.+) \| (.+) \| (-?[\d.]+) \|$", section, re.MULTILINE)
    assert [(asset, sensor, f"{value:g}") for asset, sensor, _, value in listed(decoded)] == expected
    assert all(rejection.reason.routine for rejection in decoded.rejections)


def test_default_sources_are_as_documented(tmp_path):
    assert settings_of((DOCS / "sources.md").read_text(), tmp_path).sources == DEFAULT_SOURCES


def test_documented_rules_and_tag_list_work(tmp_path):
    page = (DOCS / "tags.md").read_text()
    (tmp_path / "tags.csv").write_text(block(page, "csv"))
    tags = TagMap(settings_of(page, tmp_path, "tags.file=tags.csv"))
    found = [tags.resolve(name) for name in ("Utilities.P106.TT101", "40001")]
    assert [(tag.asset, tag.sensor, tag.scale) for tag in found] == [
        ("P106", "bearing_temp", 0.1),
        ("pump-7", "bearing_temp", 0.1),
    ]
