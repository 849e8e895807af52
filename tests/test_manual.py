"""The manual's links lead somewhere, its commands exist, and its settings load."""

import re
import shlex
from pathlib import Path

import click
import pytest
import yaml

from forefault.cli import main
from forefault.settings import load_settings, settings_from

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", page.read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_commands_have_these_verbs_and_options(page):
    in_blocks = re.findall(r"^ *(?:\$ |sudo )?forefault (.*)", "".join(blocks(page, "sh|console")), re.MULTILINE)
    for line in [*in_blocks, *re.findall(r"`(?:sudo )?forefault ([a-z][^`]*)`", prose(page))]:
        words, command = shlex.split(line, comments=True), main
        while isinstance(command, click.Group) and words:
            command = command.get_command(None, words.pop(0))
            assert command, line
        known = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, line


@each_page
def test_settings_can_be_added_to_the_example_file(page):
    for block in blocks(page, "yaml"):
        settings_from(yaml.safe_load(block), load_settings(PROJECT / "config.yaml"))
