"""Streams all of one sensor's readings as JSON Lines, oldest first.

    python examples/http_stream.py DIRECTORY 8000
    curl http://127.0.0.1:8000/readings/1

The response starts after one batch, and memory stays flat however many rows follow. Each archived
byte is fetched once.
"""

from http import HTTPStatus

from readings import Endpoint, serve, to_json

import pystore as ps


class Stream(Endpoint):
    def answer(self, data_id: int, query: dict[str, str]) -> None:
        with self.table.cursor(["time", "value"], where="dataId = ?", params=[data_id]) as cursor:
            batch = next(cursor, None)  # before the status line, so that an error can choose it
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/x-ndjson")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            try:
                while batch is not None:
                    self.send_chunk(b"".join(to_json(row) + b"\n" for row in batch.to_pylist()))
                    batch = next(cursor, None)
            except ps.Error as error:
                # Without the closing chunk, the client knows that the answer is incomplete.
                self.log_error("%s", error)
                self.close_connection = True
            else:
                self.send_chunk(b"")

    def send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))


if __name__ == "__main__":
    serve(Stream, __doc__)
