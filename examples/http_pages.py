"""Serves one sensor's readings a page at a time, oldest first.

    python examples/http_pages.py DIRECTORY 8000
    curl 'http://127.0.0.1:8000/readings/1?size=5'
    curl 'http://127.0.0.1:8000/readings/1?size=5&after=TOKEN'

Each page has the token for the next in "next", which is null on the last. The server remembers
nothing, so any process can serve any page, and the last page costs what the first does.
"""

import re
from http import HTTPStatus

from readings import Endpoint, serve

LARGEST_PAGE = 10_000


class Pages(Endpoint):
    def answer(self, data_id: int, query: dict[str, str]) -> None:
        size = query.get("size", "3000")
        if not re.fullmatch("[1-9][0-9]{0,8}", size) or int(size) > LARGEST_PAGE:
            self.reply(HTTPStatus.BAD_REQUEST, {"error": f"size must be 1 to {LARGEST_PAGE}"})
            return
        with self.table.cursor(
            ["time", "value"],
            where="dataId = ?",
            params=[data_id],
            batch_size=int(size),
            after=query.get("after"),
        ) as cursor:
            batch = next(cursor, None)
            page = {"rows": [] if batch is None else batch.to_pylist(), "next": cursor.token}
        self.reply(HTTPStatus.OK, page)


if __name__ == "__main__":
    serve(Pages, __doc__)
