"""pandas: its columns, its index, and the notes on them that a schema's metadata holds."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

_NOTES = b"pandas"
_LEVEL = "__index_level_"


def is_frame(data: object) -> bool:
    # Another thread may be half-way through importing pandas.
    return isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_series(values: object) -> bool:
    return type(values).__module__.startswith("pandas") and hasattr(values, "dtype")


def without_pandas(values: Any) -> Any:
    """A pandas column as Arrow or as objects, with NaN as null; any other column as it is."""
    if not is_series(values):
        return values
    if hasattr(values.dtype, "subtype") and hasattr(values.dtype, "fill_value"):  # sparse
        values = getattr(values, "array", values).to_dense()
    if values.dtype == object:
        objects = np.array(values, object)
        objects[np.asarray(values.isna())] = None
        return objects
    try:
        converted = pa.array(values, from_pandas=True)
    except pa.ArrowException:  # such as categories of mixed types, which are then cast one by one
        return without_pandas(values.astype(object))
    return converted if isinstance(converted, pa.ChunkedArray) else pa.chunked_array([converted])


def frame_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    """The columns by name, and then the named levels of the index that are not also columns."""
    yield from frame.items()
    for level, name in enumerate(frame.index.names):
        if name is None:
            continue
        values = frame.index.get_level_values(level)
        if name not in frame.columns or not values.equals(sys.modules["pandas"].Index(frame[name])):
            yield name, values


def unnamed_index(schema: pa.Schema) -> set[str]:
    """The columns in which Arrow keeps the unnamed levels of a frame's index."""
    if not any(name.startswith(_LEVEL) for name in schema.names):
        return set()
    notes = schema.pandas_metadata or {}
    return {entry["field_name"] for entry in notes.get("columns", ()) if entry["name"] is None}


def with_named_index(schema: pa.Schema) -> pa.Schema:
    """A frame's schema in which each named level of the index is a column, and no other."""
    notes = schema.pandas_metadata
    if notes is None:
        return schema
    # Arrow gives such a name both to an unnamed level and to one that repeats a column.
    unnamed = {name for name in schema.names if name.startswith(_LEVEL)}
    fields = [field for field in schema if field.name not in unnamed]
    notes["columns"] = [entry for entry in notes["columns"] if entry["field_name"] not in unnamed]
    levels = []
    for level in notes["index_columns"]:
        if isinstance(level, str):
            levels += [] if level in unnamed else [level]
        elif (name := level.get("name")) is not None and str(name) not in schema.names:
            levels.append(str(name))
            fields.append(pa.field(str(name), pa.int64()))
            types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            notes["columns"].append({"name": name, "field_name": str(name), **types})
    notes["index_columns"] = levels
    metadata = {**(schema.metadata or {}), _NOTES: json.dumps(notes).encode()}
    return pa.schema(fields).with_metadata(metadata)


def with_column_changed(
    metadata: Mapping[bytes, bytes], old: str, new: str | None, numpy_type: str | None = None
) -> dict[bytes, bytes]:
    """The metadata after a column is renamed, dropped (`new` is None) or given a wider type."""
    if _NOTES not in metadata:
        return dict(metadata)
    notes = json.loads(metadata[_NOTES])
    for entry in notes["columns"]:
        if entry["field_name"] == old:
            entry["name"] = entry["field_name"] = new
            if numpy_type is not None:
                nullable = entry["numpy_type"][0].isupper()
                spelled = numpy_type.title().replace("Uint", "UInt") if nullable else numpy_type
                arrow = "[pyarrow]" * entry["numpy_type"].endswith("[pyarrow]")
                entry["pandas_type"], entry["numpy_type"] = numpy_type, spelled + arrow
    notes["columns"] = [entry for entry in notes["columns"] if entry["field_name"] is not None]
    levels = [new if level == old else level for level in notes["index_columns"]]
    notes["index_columns"] = [level for level in levels if level is not None]
    return {**metadata, _NOTES: json.dumps(notes).encode()}
