import re
from pathlib import Path

import pytest

from forefault.settings.tables import TableSettings

PAGE = (Path(__file__).parents[3] / "docs" / "files.md").read_text()
INTRODUCTION, *HISTORIANS = PAGE.partition("\n## Historians\n")[2].partition("\n## ")[0].split("\n### ")


def block(text, language):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.mark.parametrize("section", HISTORIANS, ids=lambda section: section.partition("\n")[0])
def test_historian_snippet_gives_the_documented_table(cli, save, section):
    result = cli(
        "convert", save(block(section, "csv"), "export.csv"), "--config", save(block(section, "yaml"), "c.yaml")
    )
    assert result.stdout == block(INTRODUCTION, "text")
    assert result.stderr.startswith("pump-7: 2 rows")


def test_every_setting_is_documented():
    assert [key for key in TableSettings.__struct_fields__ if f"`{key}`" not in PAGE.partition("## Settings")[2]] == []
