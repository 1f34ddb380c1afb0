"""Quoted text is compared exactly, however it is spelled and whichever engine runs the query."""

import datetime as dt

import pytest


@pytest.mark.parametrize("select", ["n", "md5(n::VARCHAR)"])
@pytest.mark.parametrize(
    ("column", "same", "a_little_more"),
    [
        ("day", "2020-1-1", "2020-1-1 12:00"),
        ("day", "2020/01/01", "2020/01/01 9:5"),
        ("day", " 2020-01-01 ", " 2020-01-01  00:00:01 "),
        ("n", "+2", "+2.4"),
        ("n", " 2 ", " 2.4 "),
        ("n", "0.2e1", "0.24e1"),
    ],
)
def test_text_is_not_rounded_to_the_column(db, select, column, same, a_little_more):
    table = db.create_table("t", {"day": "date32", "n": "int32"})
    table.write({"day": [dt.date(2020, 1, 1)], "n": [2]})

    def count(test):
        return db.sql(f"SELECT {select} FROM t WHERE {column} {test}").to_arrow().num_rows

    assert count(f"= '{same}'") == 1
    assert count(f"= '{a_little_more}'") == 0
    assert count(f"< '{a_little_more}'") == 1
