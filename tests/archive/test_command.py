"""`pystore archive`."""

import signal
import subprocess
import sys
import threading

import pystore as ps
from pystore.archive import Stores
from pystore.cli import app
from pystore.storage import System
from tests.archive import server
from tests.archive.readings import create, readings

ROWS = readings(1000)


def test_a_dry_run_counts_and_a_run_moves(db, tmp_path, capfd):
    db.create_table("plain", {"n": "int64"})
    assert app.run(["archive", db.path]) == 0
    table = create(db, ROWS, tmp_path / "cold")
    assert app.run(["archive", db.path, "--dry-run"]) == 0
    assert table.scan(tier="archive").count() == 0
    assert app.run(["archive", db.path]) == 0
    assert table.scan(tier="archive").count() == 1000
    assert capfd.readouterr().out.splitlines() == [
        "No table has an archive rule; set_archive gives it one.",
        f"readings: would move 1,000 rows to {tmp_path / 'cold'}.",
        f"readings: moved 1,000 rows to {tmp_path / 'cold'}.",
    ]
    assert app.run(["archive", db.path, "plain"]) == 1
    assert "has no archive rule" in capfd.readouterr().err
    assert app.run(["archive", db.path, "--every", "0"]) == 2


def test_adopting_a_moved_database(tmp_path, capfd):
    with ps.open(tmp_path / "db") as db:
        create(db, ROWS, tmp_path / "cold").archive()
    moved = (tmp_path / "db").rename(tmp_path / "moved")
    assert app.run(["archive", str(moved), "--adopt"]) == 0
    assert capfd.readouterr().out.startswith("Adopted 1 object.")


def test_every_outlasts_a_failure_and_takes_s3_from_the_environment(s3, monkeypatch):
    variables = {
        "AWS_ENDPOINT_URL": s3.options["endpoint_override"],
        "AWS_REGION": server.REGION,
        "AWS_ACCESS_KEY_ID": server.ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": server.SECRET_KEY,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    # Checked without a request first, so that a fault here cannot send one anywhere else.
    file_system, _ = Stores({}, System())._locate(s3.url)
    assert s3.options["endpoint_override"] in repr(file_system.__reduce__())
    command = [sys.executable, "-m", "pystore", "archive", str(s3.path), "--every", "0.1s"]
    with s3.open() as db:
        table = create(db, ROWS, s3.url)
        table.set_archive(s3.path / ".." / "file", column="time", older_than=table.archive_rule[2])
        (s3.path.parent / "file").touch()
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            watchdog = threading.Timer(30, process.kill)
            watchdog.start()
            try:
                assert process.stderr.readline().startswith("error: readings: cannot write")
                table.set_archive(s3.url, column="time", older_than=table.archive_rule[2])
                assert process.stdout.readline() == f"readings: moved 1,000 rows to {s3.url}.\n"
                assert process.stdout.readline() == f"readings: moved 0 rows to {s3.url}.\n"
                process.send_signal(signal.SIGTERM)
                assert process.wait(30) == 130
            finally:
                watchdog.cancel()
                process.kill()
        assert table.scan(tier="archive").to_arrow().num_rows == 1000
