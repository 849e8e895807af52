"""Check SQLite's write-ahead log before SQLite does.

SQLite takes the first frame with a wrong checksum for the end of the log, and drops every later commit without a word.
The format is in section 4 of https://www.sqlite.org/fileformat.html.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

from forefault.durable import replace_file

_MAGIC = 0x377F0682  # Its last bit gives the byte order of the checksums.
_HEADER, _FRAME_HEADER = 32, 24


def mend_log(database: Path) -> str | None:
    """Save the commits after a damaged frame, and say what was wrong. The caller must then verify what it reads."""
    log = database.with_name(f"{database.name}-wal")
    original = log.read_bytes() if log.exists() else b""
    if len(original) <= _HEADER:
        return None
    content = bytearray(original)
    if (outcome := _mend(content)) is None:
        return None
    kept = log.with_name(f".damaged-{log.name}")
    replace_file(kept, original)
    if content != original:
        replace_file(log, memoryview(content))
    return f"{log} is damaged, and a copy is kept as {kept.name}. {outcome}"


def _mend(content: bytearray) -> str | None:
    header = np.frombuffer(content, ">u4", _HEADER // 4)
    order = ">u4" if header[0] & 1 else "<u4"
    start = _checksums(np.frombuffer(content, order, 6)[None], np.zeros((1, 2), np.uint32))[0]
    if header[0] & ~np.uint32(1) != _MAGIC or (start != header[6:]).any():
        return "Its header is unreadable, so the commits in it are lost."
    width = (_FRAME_HEADER + int(header[2])) // 4
    count = (len(content) - _HEADER) // (4 * width)
    frames = np.frombuffer(content, ">u4", count * width, _HEADER).reshape(count, width)
    words = np.delete(frames.view(order), np.s_[2:6], axis=1)  # Salts and checksum are not summed.
    salted = (frames[:, 2:4] == header[4:6]).all(axis=1)
    chained = (_checksums(words, np.concatenate([start[None], frames[:, 4:6]])[:count]) == frames[:, 4:6]).all(axis=1)

    # Frames from before the log was last restarted have other salts, and do not follow from the one before.
    end = int(np.flatnonzero(salted).max(initial=-1)) + 1
    end += bool(chained[end : end + 1].any())
    bad = np.flatnonzero(~(salted & chained)[:end])
    commits = np.count_nonzero(frames[bad[0] : end, 1]) if len(bad) else 0
    if not commits:
        return None
    if commits == 1 and not chained[bad].all():
        return "Its last commit is dropped. After a power cut that loses nothing, as it had not been acknowledged."
    if bad[-1] - bad[0] > 1:
        return f"Its last {commits} commits are lost."
    frames[:end, 2:4] = header[4:6]
    for frame in range(bad[0], end):
        frames[frame, 4:6] = _checksums(words[frame][None], frames[frame - 1, 4:6][None] if frame else start[None])[0]
    return "The commits after the damage were saved."


def _checksums(words: np.ndarray, before: np.ndarray) -> np.ndarray:
    """[frames, 2]. The running sums over each frame's words amount to weighting them with Fibonacci numbers."""
    count = words.shape[1]
    series = _fibonacci(count + 2)
    weights = np.stack([series[count - 1 :: -1], series[count:0:-1]], axis=1)
    carried = np.array([[series[count - 1], series[count]], [series[count], series[count + 1]]])
    return words.astype(np.uint32) @ weights + before.astype(np.uint32) @ carried


@cache
def _fibonacci(count: int) -> np.ndarray:
    series = [0, 1]
    while len(series) < count:
        series.append((series[-1] + series[-2]) % 2**32)
    return np.array(series, np.uint32)
