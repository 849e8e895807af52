"""What was skipped or assumed while reading, for the user to see."""

from __future__ import annotations

from collections.abc import Sequence

from forefault.display import counted

_LONGEST_QUOTE = 60
_MOST_NAMES = 8


def quoted(text: str) -> str:
    return f'"{text[:_LONGEST_QUOTE]}{"…" * (len(text) > _LONGEST_QUOTE)}"'


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(quoted, names[:_MOST_NAMES])) + more


class Notes:
    """Each kind of note once, however many rows or columns it holds for."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], tuple[int, str]] = {}
        self._names: dict[str, dict[str, None]] = {}

    def add(self, sentence: str, *names: str) -> None:
        """A sentence whose `{}`, if it has one, stands for all the names that it is given."""
        self._names.setdefault(sentence, {}).update(dict.fromkeys(names))

    def count(self, sentence: str, thing: str, count: int, example: str) -> None:
        """A sentence whose `{}` stands for a number of things. It ends with the first example."""
        before, first = self._counts.get((sentence, thing), (0, example))
        self._counts[sentence, thing] = (before + count, first)

    def sentences(self) -> list[str]:
        named = [sentence.replace("{}", listed(list(names))) for sentence, names in self._names.items()]
        return named + [
            f"{sentence.replace('{}', counted(count, thing))} (first: {example})."
            for (sentence, thing), (count, example) in self._counts.items()
        ]
