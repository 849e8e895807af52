"""The page that every report shares. All text given to it stays text."""

from __future__ import annotations

import base64
import functools
import html
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import jinja2
import msgspec
import numpy as np

from forefault import display
from lstm_model.reports.charts import Chart

FOLDER = Path(__file__).parent
LIBRARY = "plotly.min.js"
_LIBRARY_TAG = f'<script src="{LIBRARY}"></script>'.encode()


@dataclass(frozen=True)
class Fact:
    """A headline figure. `tone` is good, warning or critical."""

    label: str
    value: str
    tone: str = ""


@dataclass(frozen=True)
class Badge:
    """A table cell that stands out."""

    text: str
    tone: str


@dataclass(frozen=True)
class Link:
    """A table cell that leads to a page of the console."""

    text: str
    address: str


@dataclass(frozen=True)
class Table:
    """Numbers are set to the right. A row with a period in `zooms` takes the page's timelines there when clicked."""

    part: ClassVar[str] = "table"
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    zooms: Sequence[tuple[int, int]] = ()
    marked: int | None = None


@dataclass(frozen=True)
class Section:
    """A string among the parts is a paragraph. Charts stand side by side in `columns`."""

    title: str
    parts: Sequence[str | Table | Chart] = field(default_factory=list)
    columns: int = 1


def render_page(
    title: str,
    sections: Sequence[Section],
    *,
    subtitle: str = "",
    facts: Sequence[Fact] = (),
    timezone: str | None = None,
) -> bytes:
    """A page with charts needs `LIBRARY` beside it, until it is made `standalone`."""
    charts = any(isinstance(part, Chart) for section in sections for part in section.parts)
    body = _template().render(title=title, subtitle=subtitle, facts=facts, sections=sections, charts=charts)
    parts = [body.encode(errors="replace")]
    if charts:
        data = chart_data(sections, timezone).replace(b"<", b"\\u003c")
        parts += [b'<script type="application/json" id="data">', data, b"</script>\n", _LIBRARY_TAG, b"\n<script>"]
        parts += [(FOLDER / "page.js").read_bytes(), b'showCharts(JSON.parse(document.getElementById("data").text));']
        parts.append(b"</script>\n")
    return b"".join([*parts, b"</body>\n</html>\n"])


def standalone(page: bytes) -> bytes:
    return page.replace(_LIBRARY_TAG, b"<script>" + library() + b"</script>", 1)


def write_page(path: Path, title: str, sections: Sequence[Section], **heading: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(standalone(render_page(title, sections, **heading)))


def as_text(title: str, sections: Sequence[Section], facts: Sequence[Fact]) -> str:
    """The same for a terminal, without charts."""
    lines = [title, *(f"  {fact.label}: {fact.value}" for fact in facts)]
    for section in sections:
        lines.append(display.heading(section.title))
        for part in section.parts:
            if isinstance(part, Table):
                rows = ([cell_text(getattr(cell, "text", cell)) for cell in row] for row in part.rows)
                lines.append(display.table(part.headings, rows))
            elif isinstance(part, str):
                lines.append(part)
    return "\n".join(lines)


def chart_data(sections: Sequence[Section], timezone: str | None) -> bytes:
    """The JSON that `showCharts` in page.js takes."""
    packer = _Packer()
    figures = [packer.pack(vars(part)) for section in sections for part in section.parts if isinstance(part, Chart)]
    return msgspec.json.encode({"charts": figures, "arrays": packer.arrays, "zone": timezone or "UTC"}, enc_hook=int)


def library() -> bytes:
    """Only Plotly's script is needed, and importing the package would cost more than drawing the page."""
    package = importlib.util.find_spec("plotly")
    assert package and package.origin
    return (Path(package.origin).parent / "package_data" / LIBRARY).read_bytes()


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(FOLDER), autoescape=True, trim_blocks=True)
    environment.filters["cell"] = cell_text
    return environment.get_template("page.html")


def cell_text(value: object) -> str:
    if value is None or value != value:
        return "–"
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)


class _Packer:
    """Makes figures fit for JSON. An array that many traces share is stored once, in binary."""

    def __init__(self) -> None:
        self.arrays: list[dict[str, Any]] = []
        self._places: dict[int, int] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, str):
            return html.escape(value, quote=False)  # Plotly reads tags and links in every label.
        if isinstance(value, dict):
            return {key: inner if key == "hovertemplate" else self.pack(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.pack(inner) for inner in value]
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
            return {"$array": self._place(value)}
        return self.pack(value.tolist()) if isinstance(value, np.ndarray | np.generic) else value

    def _place(self, array: np.ndarray) -> int:
        if id(array) not in self._places:
            self._places[id(array)] = len(self.arrays)
            wide = array.dtype.kind != "f"  # Times are integers, and need every digit.
            data = array.astype("<f8") if wide else np.clip(array, -3e38, 3e38).astype("<f4")
            self.arrays.append({"wide": wide, "shape": array.shape, "data": base64.b64encode(data.tobytes()).decode()})
        return self._places[id(array)]
