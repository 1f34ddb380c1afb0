"""SQL, the cost model, results, and the hand-over to DuckDB."""

from pystore.query.condition import Condition as bind_filter
from pystore.query.execution import Stats
from pystore.query.planner import scan, sql
from pystore.query.result import Result
from pystore.query.sources import to_dataset, to_lazy
from pystore.query.statement import Params

__all__ = ["Params", "Result", "Stats", "bind_filter", "scan", "sql", "to_dataset", "to_lazy"]
