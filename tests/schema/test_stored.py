"""Every Arrow type comes back from its stored type unchanged."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pystore as ps
from pystore.schema import Column, TableDefinition, define_table, from_stored
from pystore.schema.convert import to_column
from tests.schema.samples import EVERY, POINT, type_name


def column_of(type):
    return Column(2, pa.field("x", type))


def store(array):
    return to_column(pa.chunked_array([array]), column_of(array.type))


@pytest.mark.parametrize("array", EVERY, ids=type_name)
@pytest.mark.parametrize("span", [slice(None), slice(1, 4), slice(3, 5), slice(1, 2), slice(0, 0)])
def test_round_trip(array, span):
    column = column_of(array.type)
    stored = store(array[span])
    back = from_stored(stored, column)
    back.validate(full=True)
    assert stored.type == column.stored_type
    assert back.type == array.type
    assert repr(back.to_pylist()) == repr(array[span].to_pylist())


@pytest.mark.parametrize(
    "array", [array for array in EVERY if not pa.types.is_union(array.type)], ids=type_name
)
def test_python_values_are_stored_as_their_arrow_array_is(array):
    assert to_column(array.to_pylist(), column_of(array.type)) == store(array)


def test_definitions_keep_every_type_through_json():
    schema = pa.schema([(f"c{at}", array.type) for at, array in enumerate(EVERY)], {"a": "b"})
    table = define_table("t", schema)
    again = TableDefinition.from_json(table.to_json())
    assert again == table
    assert again.schema.equals(schema, check_metadata=True)


def maybe(values):
    return st.none() | values


points = st.fixed_dictionaries(
    {"x": maybe(st.floats(allow_nan=False)), "tags": maybe(st.lists(maybe(st.text()), max_size=3))}
)


@given(st.lists(maybe(st.lists(maybe(points), max_size=4)), max_size=12), st.randoms())
def test_packed_rows_stand_alone(rows, random):
    array = pa.array(rows, pa.list_(POINT))
    order = pa.array(random.sample(range(len(rows)), len(rows)), pa.int64())
    shuffled = store(array).take(order)
    assert shuffled == store(array.take(order))
    assert from_stored(shuffled, column_of(array.type)).to_pylist() == array.take(order).to_pylist()


def test_damaged_packed_values_never_give_an_invalid_array():
    array = pa.array([[{"x": 1.5, "tags": ["ab", None]}, None]], pa.list_(POINT))
    packed = store(array)[0].as_py()
    flipped = [packed[:at] + b"\xff" + packed[at + 1 :] for at in range(len(packed))]
    refused = 0
    for damaged in flipped + [packed[:length] for length in range(len(packed))]:
        try:
            stored = pa.chunked_array([[damaged]], pa.large_binary())
            from_stored(stored, column_of(array.type)).validate(full=True)
        except ps.CorruptionError:
            refused += 1
    assert refused > len(packed)


@pytest.mark.parametrize("wrap", [False, True])
def test_more_distinct_values_than_a_dictionary_index_counts(wrap):
    small = pa.dictionary(pa.int8(), pa.string())
    values = [[str(n)] if wrap else str(n) for n in range(1000)]
    column = column_of(pa.list_(small) if wrap else small)
    back = from_stored(to_column(values, column), column)
    assert back.type == column.type
    assert back.to_pylist() == values
