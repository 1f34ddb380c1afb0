"""TPC-H's two single-table queries, on decimals, with the literals that it allows."""

from collections.abc import Iterator
from datetime import date, timedelta
from random import Random

from bench.datasets import tpch
from bench.setup import Setup
from bench.workload import Case, Goal, sql_case, workload


def _q1(random: Random) -> str:
    last = date(1998, 12, 1) - timedelta(random.randint(60, 120))
    return f"""
        SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty,
            sum(l_extendedprice) AS sum_base_price,
            sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge,
            avg(l_quantity) AS avg_qty, avg(l_extendedprice) AS avg_price,
            avg(l_discount) AS avg_disc, count(*) AS count_order
        FROM lineitem WHERE l_shipdate <= DATE '{last}'
        GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus"""


def _q6(random: Random) -> str:
    year, discount = random.randint(1993, 1997), random.randint(2, 9)
    return f"""
        SELECT sum(l_extendedprice * l_discount) AS revenue FROM lineitem
        WHERE l_shipdate >= DATE '{year}-01-01' AND l_shipdate < DATE '{year + 1}-01-01'
            AND l_discount BETWEEN {(discount - 1) / 100:.2f} AND {(discount + 1) / 100:.2f}
            AND l_quantity < {random.randint(24, 25)}"""


@workload("tpch-scans", "TPC-H Q1 and Q6, scale 1", Goal(3, "duckdb"))
def tpch_scans(setup: Setup) -> Iterator[Case]:
    with setup.stores(tpch(setup.scale, ["lineitem"])) as stores:
        yield sql_case("Q1", stores, _q1)
        yield sql_case("Q6", stores, _q6)
