"""Writes rows to a file, which appears whole or not at all."""

import os
import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from pystore.errors import SchemaError, StorageError
from pystore.files.formats import (
    FORMAT_HINT,
    Format,
    compressing,
    compression_of,
    format_of,
    format_suffix,
)
from pystore.files.rendering import csv_header, csv_lines, json_lines

_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_TEXT_ROWS = 1 << 15  # rendered at a time
_MOST_PENDING = 8
_ROW_GROUP_BYTES = 64 << 20

Batches = Iterable[pa.RecordBatch]


def write_file(path: Path, schema: pa.Schema, batches: Batches, format: Format | None) -> None:
    """Replaces the file. Its name gives the compression, and the format unless that is given."""
    format = format or format_of(path)
    if format is None:
        raise SchemaError(f"{path}: this is not the name of a known kind of file; {FORMAT_HINT}")
    separator = _SEPARATORS.get(format_suffix(path), ",")
    try:
        with _replacing(path) as file, compressing(file, compression_of(path)) as stream:
            write_stream(stream, schema, batches, format, separator)
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror or error}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    unfinished = path.with_name(f".{secrets.token_hex(8)}.unfinished")
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
    descriptor = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        os.fsync(descriptor)
        unfinished.replace(path)
    finally:
        os.close(descriptor)
        unfinished.unlink(missing_ok=True)


def write_stream(
    stream: BinaryIO, schema: pa.Schema, batches: Batches, format: Format, separator: str = ","
) -> None:
    try:
        if format == Format.PARQUET:
            _write_parquet(stream, schema, batches)
        elif format == Format.ARROW:
            _write_ipc(stream, schema, batches)
        else:
            for text in text_pieces(schema, batches, format, separator):
                stream.write(text)
    except pa.ArrowException as error:
        raise SchemaError(f"these rows cannot be written as {format}: {error}") from None


def text_pieces(
    schema: pa.Schema, batches: Batches, format: Format, separator: str = ","
) -> Iterator[memoryview]:
    """Whole lines of CSV or JSON Lines, in UTF-8."""
    render = partial(csv_lines, separator=separator) if format == Format.CSV else json_lines
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        # The header waits its turn, so a query that fails at once leaves nothing behind.
        pending: deque[Future[memoryview]] = deque()
        if format == Format.CSV:
            pending.append(pool.submit(csv_header, schema.names, separator))
        for batch in batches:
            for start in range(0, len(batch), _TEXT_ROWS):
                pending.append(pool.submit(render, batch.slice(start, _TEXT_ROWS)))
                if len(pending) > min(pa.cpu_count(), _MOST_PENDING):
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _write_parquet(stream: Any, schema: pa.Schema, batches: Batches) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(stream, schema, compression="zstd", write_page_checksum=True) as writer:
        group: list[pa.RecordBatch] = []
        size = 0
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group, schema))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group, schema))


def _write_ipc(stream: Any, schema: pa.Schema, batches: Batches) -> None:
    # The file format allows one dictionary for a column, and each batch may bring its own.
    fields = [
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    ]
    plain = pa.schema(fields, schema.metadata)  # type: ignore[arg-type]
    with pa.ipc.new_file(stream, plain) as writer:
        for batch in batches:
            writer.write_batch(batch if plain == schema else batch.cast(plain))
