from typing import Annotated

import typer

from pystore.cli.arguments import DatabasePath, MemoryLimit, TableName, Threads, names, pairs
from pystore.files.formats import Format
from pystore.files.options import DateOrder, TextOptions


def _option(flag: str, metavar: str | None, help: str) -> object:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


def run(
    path: DatabasePath,
    name: TableName,
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="Files, folders or globs; - for stdin.")
    ],
    key: Annotated[str | None, _option("--key", "A,B", "The columns that order the rows.")] = None,
    model: Annotated[
        str | None, _option("--model", "MODEL", "With a key: duplicate, unique or aggregate.")
    ] = None,
    sequence: Annotated[
        str | None, _option("--sequence", "COLUMN", "Among equal keys, its largest value wins.")
    ] = None,
    aggregates: Annotated[
        list[str] | None, _option("--aggregate", "COLUMN=FUNCTION", "Such as hits=sum.")
    ] = None,
    indexes: Annotated[
        list[str] | None, _option("--index", "COLUMN=KIND", "bitmap or bloom.")
    ] = None,
    types: Annotated[
        list[str] | None,
        _option("--type", "COLUMN=TYPE", "Such as zip=string or 'price=decimal(9,2)'."),
    ] = None,
    replace_where: Annotated[
        str | None, _option("--replace-where", "SQL", "Delete these rows in the same commit.")
    ] = None,
    partial: Annotated[
        bool, _option("--partial", None, "Keep the stored values of missing columns.")
    ] = False,
    label: Annotated[
        str | None, _option("--label", "TEXT", "Makes a repeat of this import change nothing.")
    ] = None,
    format: Annotated[
        Format | None, _option("--format", None, "By default, by the name; for stdin, csv.")
    ] = None,
    encoding: Annotated[
        str, _option("--encoding", "NAME", "Such as cp1252 or utf-16. By default, utf-8.")
    ] = "utf-8",
    separator: Annotated[
        str | None, _option("--separator", "CHARACTER", "Between cells; 'tab' for a tab.")
    ] = None,
    skip: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The lines above the header.")
    ] = None,
    header: Annotated[
        bool | None, _option("--header/--no-header", None, "Whether the first row has the names.")
    ] = None,
    decimal: Annotated[
        str | None, _option("--decimal", "MARK", "What starts a fraction: . or ,")
    ] = None,
    dates: Annotated[
        DateOrder | None, _option("--dates", None, "The order of day, month and year.")
    ] = None,
    nulls: Annotated[
        list[str] | None, _option("--null", "TEXT", "A cell that is null, even among text.")
    ] = None,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Load Parquet, CSV, JSON Lines or Arrow IPC files.

    All the files go in as one commit. The database and the table are created if need be, with
    column types that hold every value of every file.
    """
    from pystore.cli.importing import Import
    from pystore.schema.checks import as_type

    if key and not model:
        raise typer.BadParameter(
            "it needs --model: unique keeps the last row of each key, duplicate keeps them all,"
            " and aggregate folds them.",
            param_hint="--key",
        )
    separator = "\t" if separator in ("tab", "\\t") else separator
    Import(
        path,
        name,
        settings={"threads": threads, "memory_limit": memory_limit},
        definition={
            "key": names(key),
            "model": model,
            "sequence": sequence,
            "aggregates": pairs(aggregates, "--aggregate") or None,
            "indexes": pairs(indexes, "--index") or None,
        },
        types={column: as_type(text, column) for column, text in pairs(types, "--type").items()},
        write={"replace_where": replace_where, "partial": partial, "label": label},
    ).run(
        files, format, TextOptions(encoding, separator, skip, header, decimal, dates, nulls or ())
    )
