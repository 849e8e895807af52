"""The console's accounts and their sessions, in one file. It holds hashes, and nothing that signs anyone in."""

from __future__ import annotations

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import argon2
import msgspec

from forefault import durable
from forefault.errors import ForefaultError, SettingsError
from forefault.times import now

AccountRole = Literal["viewer", "operator"]
SHORTEST_PASSWORD = 10
_MOST_SESSIONS = 50  # Of one account.
_HASHER = argon2.PasswordHasher()


class Account(msgspec.Struct):
    name: str
    role: AccountRole
    password: str  # Its Argon2id hash.
    sessions: dict[str, int] = {}  # When each ends, by the digest of its token.


class _Stored(msgspec.Struct):
    format: int = durable.FORMAT
    accounts: dict[str, Account] = {}


def plain(name: str) -> str:
    """A phone's keyboard adds capitals and spaces."""
    return unicodedata.normalize("NFKC", name).strip().lower()


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Accounts:
    """The file is read for every request, so that a change applies at once."""

    def __init__(self, state_path: Path) -> None:
        self._file = state_path / "console" / "accounts.json"

    def all(self) -> dict[str, Account]:
        return (durable.read_json(self._file, _Stored) or _Stored()).accounts

    def set(self, name: str, role: AccountRole, password: str) -> None:
        """Make an account, or replace one and so end its sessions."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name := plain(name)):
            raise SettingsError("An account's name has up to 64 letters, digits, dots, dashes and @.")
        if len(password) < SHORTEST_PASSWORD:
            raise SettingsError(f"The password needs at least {SHORTEST_PASSWORD} characters.")
        with self._changing() as accounts:
            accounts[name] = Account(name, role, _HASHER.hash(unicodedata.normalize("NFKC", password)))

    def remove(self, name: str) -> None:
        with self._changing() as accounts:
            if not accounts.pop(plain(name), None):
                raise ForefaultError(f"There is no account {name}. `forefault accounts list` lists them.")

    def sign_in(self, name: str, password: str, lifetime: int) -> str | None:
        """A new session's token, or None. An unknown name takes as long as a wrong password."""
        password, token = unicodedata.normalize("NFKC", password), secrets.token_urlsafe(32)
        with suppress(argon2.exceptions.VerificationError, KeyError), self._changing() as accounts:
            if plain(name) not in accounts:
                _HASHER.hash(password)
            account = accounts[plain(name)]
            _HASHER.verify(account.password, password)
            alive = [(key, end) for key, end in account.sessions.items() if end > now()]
            account.sessions = dict([*alive[1 - _MOST_SESSIONS :], (digest(token), now() + lifetime)])
            return token
        return None

    def sign_out(self, token: str) -> None:
        with self._changing() as accounts:
            for account in accounts.values():
                account.sessions.pop(digest(token), None)

    def of_session(self, token: str) -> Account | None:
        key = digest(token)
        return next((account for account in self.all().values() if account.sessions.get(key, 0) > now()), None)

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Account]]:
        """One at a time, which also bounds the memory that hashing takes."""
        with durable.locked(folder := self._file.parent):
            if (mode := folder.stat().st_mode) & 0o007:
                folder.chmod(mode & 0o7770)
            yield (accounts := self.all())
            durable.replace_file(self._file, durable.as_json(_Stored(accounts=accounts)))
