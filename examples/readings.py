"""What http_stream.py and http_pages.py share: a table of sensor readings, and a small server."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pyarrow as pa

import pystore as ps

SENSORS = 50
BUSIEST = 100_000  # sensor n has 1/n² as many readings
SCHEMA = pa.schema({"dataId": pa.int64(), "time": pa.timestamp("s", "UTC"), "value": pa.float64()})


def sample(now: datetime) -> Iterator[pa.Table]:
    """Three years of readings."""
    start, stop = (now - timedelta(days=3 * 365)).timestamp(), now.timestamp()
    for sensor in range(1, SENSORS + 1):
        times = np.linspace(start, stop, BUSIEST // sensor**2).astype(np.int64)
        values = np.random.default_rng(sensor).normal(20, 5, len(times)).round(2)
        yield pa.table([np.full(len(times), sensor), times, values], schema=SCHEMA)


def open_readings(db: ps.Database, archive: Path) -> ps.Table:
    """The first run fills the table. Every run archives what is over a year old."""
    table = db.create_table(
        "readings", SCHEMA, key=["dataId", "time"], model="duplicate", exist_ok=True
    )
    if not table.info().rows:
        # An "s3://bucket/prefix" would do as well.
        table.set_archive(str(archive), column="time", older_than=timedelta(days=365))
        table.write(sample(datetime.now(UTC)))
    table.archive()
    return table


def to_json(value: object) -> bytes:
    return json.dumps(value, default=datetime.isoformat).encode()


class Endpoint(BaseHTTPRequestHandler):
    """Answers GET /readings/ID. All threads share the one table."""

    protocol_version = "HTTP/1.1"
    timeout = 60  # a client that stops reading must not keep a version for ever
    table: ClassVar[ps.Table]

    def answer(self, data_id: int, query: dict[str, str]) -> None:
        raise NotImplementedError

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        route = re.fullmatch(r"/readings/([0-9]{1,18})", url.path)
        if route is None:
            self.reply(HTTPStatus.NOT_FOUND, {"error": "try /readings/1"})
            return
        try:
            self.answer(int(route[1]), dict(parse_qsl(url.query, keep_blank_values=True)))
        except ps.QueryError as error:
            self.reply(HTTPStatus.BAD_REQUEST, {"error": str(error)})
        except ps.Error as error:
            # The message names files and buckets, which are not the client's business.
            self.log_error("%s", error)
            self.reply(HTTPStatus.SERVICE_UNAVAILABLE, {"error": "the readings cannot be read"})
        except ConnectionError:
            self.close_connection = True

    def reply(self, status: HTTPStatus, content: object) -> None:
        body = to_json(content)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve(endpoint: type[Endpoint], usage: str | None) -> None:
    """On the loopback address, until interrupted. Port 0 picks a free one."""
    if len(sys.argv) != 3 or not sys.argv[2].isdecimal():
        sys.exit(usage)
    folder, port = Path(sys.argv[1]).resolve(), int(sys.argv[2])
    with ps.open(folder / "db") as db, ThreadingHTTPServer(("127.0.0.1", port), endpoint) as server:
        endpoint.table = open_readings(db, folder / "archive")
        print(f"http://127.0.0.1:{server.server_port}/readings/1", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
