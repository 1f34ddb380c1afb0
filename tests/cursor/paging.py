"""The two ways to read a cursor to its end."""

import pyarrow as pa


def streamed(table, columns=None, **options):
    cursor = table.cursor(columns, **options)
    return joined(list(cursor), cursor.schema, options.get("batch_size", 3000))


def paged(table, columns=None, *, between=lambda: None, **options):
    """A new cursor for each batch. `between` runs after each batch but the last."""
    batches, token = [], None
    while True:
        with table.cursor(columns, after=token, **options) as cursor:
            batch = next(cursor, None)
            token = cursor.token
        batches += [] if batch is None else [batch]
        if token is None:
            return joined(batches, cursor.schema, options.get("batch_size", 3000))
        between()


def joined(batches, schema, batch_size):
    assert all(batch.num_rows == batch_size for batch in batches[:-1])
    assert all(0 < batch.num_rows <= batch_size for batch in batches)
    return pa.Table.from_batches(batches, schema)


def numbers(rows, name="n"):
    return rows.column(name).to_pylist()
