"""Text from outside: a file's encoding, and names that must stay text wherever they go."""

from __future__ import annotations

import hashlib
import re

_UNSAFE_IN_PATH = re.compile(r"[^\w. -]|^[. -]|[. ]$")
_UNSAFE_IN_TOPIC = re.compile(r"[/+#%\x00-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe-\U0010ffff]")
_LONGEST_FILE_NAME = 200


def _escape(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))


def file_name(name: str) -> str:
    """One path component for a name. `urllib.parse.unquote` reverses it unless it was too long and got a digest."""
    escaped = _UNSAFE_IN_PATH.sub(_escape, name).encode()
    if len(escaped) <= _LONGEST_FILE_NAME:
        return escaped.decode()
    return f"{escaped[: _LONGEST_FILE_NAME - 17].decode(errors='ignore')}~{hashlib.sha256(escaped).hexdigest()[:16]}"


def topic_level(name: str) -> str:
    """One MQTT topic level for a name."""
    return _UNSAFE_IN_TOPIC.sub(_escape, name)


def printable(text: str) -> str:
    """Text for a terminal or a log, with control characters spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def spreadsheet_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def encoding_of(sample: bytes) -> str | None:
    """The encoding of a file, or None if it is not text. The sample must end between two characters."""
    if b"\0" not in sample[:100] and sample.decode(errors="replace").encode() == sample:
        return "utf_8"  # With few letters to go on, the library takes some sound UTF-8 for Windows-1252.
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1).best()
    return best.encoding if best else None
