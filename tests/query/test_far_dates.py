import pyarrow as pa
import pytest

import pystore as ps


@pytest.mark.parametrize("method", ["to_pylist", "to_pandas"])
def test_a_date_that_python_cannot_hold_is_explained(db, method):
    rows = pa.table({"day": pa.array([5_000_000], pa.date32())})
    table = db.create_table("t", rows.schema)
    table.write(rows)
    with pytest.raises(ps.QueryError, match=r"does not fit .* to_arrow"):
        getattr(table.scan(), method)()
    assert table.scan().to_arrow().equals(rows)
