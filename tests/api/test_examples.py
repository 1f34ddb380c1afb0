import runpy
import subprocess
import sys
from pathlib import Path

import pystore as ps

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, path):
    command = [sys.executable, EXAMPLES / example, path]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=50).stdout


def test_the_change_feed_is_applied_exactly_once(tmp_path):
    assert "2000 events applied, through 4 crashes" in run("change_feed.py", tmp_path)
    feed = runpy.run_path(EXAMPLES / "change_feed.py")["make_feed"]()
    in_order = sorted(feed, key=lambda event: event["sequence"])
    assert feed != in_order
    newest = {event["account"]: event for event in in_order}
    with ps.open(tmp_path) as db:
        stored = {row["account"]: row["balance"] for row in db.table("accounts").scan().to_pylist()}
    assert stored == {key: event["balance"] for key, event in newest.items() if not event["closed"]}


def test_the_rollup_is_read_while_it_is_written(tmp_path):
    output = run("live_rollup.py", tmp_path)
    assert output.count("up to 60000") == 3
    assert "60000 views were folded into 75 rows" in output
