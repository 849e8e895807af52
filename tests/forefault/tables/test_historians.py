import pytest
import yaml

from tests.support.tables import SAMPLES

HISTORIANS = yaml.safe_load((SAMPLES / "historians.yaml").read_text())


@pytest.mark.parametrize("name", HISTORIANS)
def test_export_gives_the_same_table(cli, save, name):
    export, settings = save(HISTORIANS[name]["export"], "export.csv"), save(HISTORIANS[name]["settings"], "c.yaml")
    result = cli("convert", export, "--config", settings)
    assert result.stdout == "time,flow,temp\n2026-11-17T07:30:00Z,119.38,64.82\n2026-11-17T07:31:00Z,112.79,\n"
    assert result.stderr.startswith("pump-7: 2 rows")
