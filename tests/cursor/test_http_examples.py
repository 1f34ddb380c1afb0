import json
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection, IncompleteRead
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import pystore as ps

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def serving(example, folder):
    """Gives a function from a path to the status and the body."""

    def get(path):
        with closing(HTTPConnection(address, timeout=50)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()

    command = [sys.executable, EXAMPLES / example, folder, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline()).netloc
            assert address.startswith("127.0.0.1:")
            yield get
        finally:
            server.kill()


def stored(folder, data_id):
    with ps.open(folder / "db", read_only=True) as db:
        table = db.table("readings")
        counts = [table.scan(tier=tier).count() for tier in ("local", "archive")]
        assert min(counts) > 0
        rows = table.scan(["time", "value"], where="dataId = ?", params=[data_id], order_by="time")
        return [row | {"time": row["time"].isoformat()} for row in rows.to_pylist()]


def test_the_stream_has_all_of_one_ids_rows(tmp_path):
    with serving("http_stream.py", tmp_path) as get:
        for data_id, count in ((1, 100_000), (50, 40), (51, 0)):
            status, body = get(f"/readings/{data_id}")
            rows = [*map(json.loads, body.splitlines())]
            assert (status, len(rows)) == (200, count)
            assert rows == stored(tmp_path, data_id)
        assert get("/readings/1%20OR%20true")[0] == 404


def test_a_stream_that_fails_does_not_look_complete(tmp_path):
    with serving("http_stream.py", tmp_path) as get:
        with ps.open(tmp_path / "db") as db:
            db.table("readings").write(
                db.sql(
                    "SELECT 1 AS dataId, to_timestamp(range) AS time, 0 AS value FROM range(5000)"
                )
            )
        shutil.rmtree(tmp_path / "archive")
        status, body = get("/readings/2")
        assert status == 503
        assert str(tmp_path).encode() not in body
        with pytest.raises(IncompleteRead):
            get("/readings/1")


def test_pages_go_on_across_a_restart(tmp_path):
    def page(get, query):
        status, body = get(f"/readings/2?{query}")
        assert status == 200
        return json.loads(body)

    with serving("http_pages.py", tmp_path) as get:
        pages = [page(get, "")]
    with serving("http_pages.py", tmp_path) as get:
        while token := pages[-1]["next"]:
            pages.append(page(get, f"size=10000&after={token}"))
        token = pages[0]["next"]
        for query in (f"3?after={token}", f"2?after={token[:-1]}", "2?size=0", "2?size=10001"):
            assert get(f"/readings/{query}")[0] == 400
    assert [len(each["rows"]) for each in pages] == [3000, 10_000, 10_000, 2000]
    assert [row for each in pages for row in each["rows"]] == stored(tmp_path, 2)
