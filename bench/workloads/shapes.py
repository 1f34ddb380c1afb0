"""Kinds of query that the Star Schema Benchmark lacks, on the orders table."""

from collections.abc import Callable, Iterator, Mapping
from random import Random

from bench.datasets import orders
from bench.datasets.orders import CITIES, USUAL_ROWS
from bench.setup import Setup
from bench.workload import Case, Goal, sql_case, workload

Queries = Mapping[str, Callable[[Random], str]]

QUERIES: Queries = {
    "no filter": lambda r: (
        f"SELECT sum(price) AS total, avg(quantity + {r.randrange(1000)}) AS mean FROM orders"
    ),
    "few groups": lambda r: (
        f"SELECT city, count(*) AS n, sum(quantity * {r.randint(2, 99)}) AS units,"
        " max(price) AS dearest FROM orders GROUP BY city"
    ),
    "OR": lambda r: (
        f"SELECT count(*) AS n, sum(price) AS total FROM orders WHERE city = '{r.choice(CITIES)}'"
        f" OR quantity < {r.randint(5, 15)} OR price > {r.randint(980, 990)}"
    ),
    "LIKE, contains": lambda r: (
        f"SELECT count(*) AS n FROM orders WHERE url LIKE '%{r.randint(1000, 9999)}%'"
    ),
    "LIKE, prefix": lambda r: (
        "SELECT count(*) AS n FROM orders"
        f" WHERE url LIKE 'https://shop.example.com/games/item/{r.randint(10, 99)}%'"
    ),
    "many groups": lambda r: (
        "SELECT city, quantity, count(*) AS n, sum(price) AS total FROM orders"
        f" WHERE price > {r.randint(2, 20)} GROUP BY city, quantity"
    ),
    "a group for each row": lambda r: (
        f"SELECT url, count(*) AS n FROM orders WHERE quantity >= {r.randint(500, 510)}"
        " GROUP BY url ORDER BY n DESC, url LIMIT 10"
    ),
    "groups by day": lambda r: (
        "SELECT CAST(time AS DATE) AS ordered_on, sum(price) AS total FROM orders"
        f" WHERE quantity > {r.randint(1, 20)} GROUP BY ordered_on"
    ),
    "distinct count": lambda r: (
        f"SELECT count(DISTINCT price) AS n FROM orders WHERE quantity > {r.randint(1, 20)}"
    ),
    "distinct count by group": lambda r: (
        "SELECT city, count(DISTINCT quantity) AS n FROM orders"
        f" WHERE price > {r.randint(2, 20)} GROUP BY city"
    ),
    "top N": lambda r: f"SELECT * FROM orders ORDER BY price DESC, id LIMIT {r.randint(10, 100)}",
    "CASE": lambda r: (
        f"SELECT sum(CASE WHEN quantity < {r.randint(100, 300)} THEN price"
        f" WHEN quantity < {r.randint(600, 800)} THEN price * 2 ELSE 0 END) AS total FROM orders"
    ),
}

_OVER_NULLS: Queries = {
    "nulls, filtered": lambda r: (
        "SELECT count(*) AS n, sum(price) AS total FROM orders"
        f" WHERE quantity IS NULL OR quantity < {r.randint(100, 120)}"
    ),
    "nulls, grouped": lambda r: (
        "SELECT city, count(price) AS n, avg(quantity) AS mean FROM orders"
        f" WHERE id >= {r.randrange(1000)} GROUP BY city"
    ),
}


@workload("shapes", "Other query shapes", Goal(3, "duckdb", across="geomean"), Goal(1, "duckdb"))
def shapes(setup: Setup) -> Iterator[Case]:
    for queries, nulls in ((QUERIES, False), (_OVER_NULLS, True)):
        with setup.stores(orders(setup.rows(USUAL_ROWS), nulls=nulls)) as stores:
            for name, draw in queries.items():
                yield sql_case(name, stores, draw, rounds=5)
