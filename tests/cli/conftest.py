from pathlib import Path
from typing import NamedTuple

import pytest

from pystore.cli import app


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class CommandLine:
    """Runs commands in this process, in an empty folder."""

    def __init__(self, capture):
        self._capture = capture

    def run(self, *arguments):
        return Outcome(app.run(arguments), *self._capture.readouterr())

    def __call__(self, *arguments):
        """What a command that succeeds prints."""
        outcome = self.run(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def fails(self, *arguments):
        """The one line that a command that fails prints."""
        outcome = self.run(*arguments)
        *notes, line = outcome.err.splitlines()
        assert outcome.status != 0
        assert line.startswith("error: ")
        assert all(note.startswith("note: ") for note in notes)
        return line

    def load(self, text, *options, table="t"):
        Path("rows.csv").write_text(text)
        return self("import", "db", table, "rows.csv", *options)

    def rows(self, table="t"):
        return self("sql", "db", f"SELECT * FROM {table} ORDER BY ALL").splitlines()[1:]


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return CommandLine(capfd)
