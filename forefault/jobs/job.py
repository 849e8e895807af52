"""One job, and how it is run wherever it lands."""

from __future__ import annotations

import io
import pickle
import sys
import traceback
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from forefault.errors import ForefaultError

Arguments = tuple[Any, ...]
Outcomes = Generator[tuple[Any, Any] | None, None, None]
"""Each job's key with its result or error, and None after each `HEARTBEAT` in which no job ended."""

HEARTBEAT = 1.0  # seconds


class JobFailed(ForefaultError):
    """A job ended in a way that it did not explain itself. The text begins with the job's key."""


@dataclass(frozen=True)
class Job:
    key: Any
    function: Callable[..., Any]
    arguments: Arguments

    def failure(self, cause: str) -> JobFailed:
        return JobFailed(f"{self.key}: {cause}")


def attempt(job: Job) -> Any:
    """The job's result, or the error that it ended in."""
    try:
        return job.function(*job.arguments)
    except ForefaultError as error:
        return error.with_traceback(None)  # Its frames would keep the job's data alive.
    except MemoryError:
        return job.failure("out of memory. Try fewer --jobs, or a shorter period.")
    except OSError as error:
        return job.failure(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except Exception:
        return job.failure(f"failed unexpectedly, which is a fault in Forefault.\n{traceback.format_exc().rstrip()}")


def pack(thing: object) -> bytes:
    """For another process. Not multiprocessing's pickler, which torch makes put each tensor in shared memory."""
    packed = io.BytesIO()
    _Packer(packed, pickle.HIGHEST_PROTOCOL).dump(thing)
    return packed.getvalue()


class _Packer(pickle.Pickler):
    def reducer_override(self, thing: object) -> Any:
        # By default an error is rebuilt by passing its text to its constructor, which may want something else.
        if isinstance(thing, ForefaultError):
            return _rebuilt, (type(thing), thing.args), vars(thing)
        return NotImplemented


def _rebuilt(kind: type[ForefaultError], arguments: Arguments) -> ForefaultError:
    return kind.__new__(kind, *arguments)


def keep_to_one_thread() -> None:
    """Workers already fill the cores, and OpenMP's threads do not survive a fork."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
