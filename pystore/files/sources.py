"""From the names that a user gives to files that can be read more than once."""

import glob
import io
import lzma
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO
from urllib.parse import unquote

import pyarrow as pa

from pystore.errors import Error, LimitError, NotFoundError, SchemaError, StorageError
from pystore.files.formats import FORMAT_HINT, Format, compression_of, decompressing, format_of

BLOCK_SIZE = 8 << 20
ARROW_BLOCK = 1 << 20  # what each of Arrow's threads parses at a time
LONGEST_LINE = 64 << 20
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class Source:
    name: str  # as errors call it
    path: Path
    format: Format
    compression: str | None = None
    _file: BinaryIO | None = None

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def position(self) -> int:
        """How far into the stored bytes the open stream has come."""
        return self._file.tell() if self._file and not self._file.closed else 0

    def folder_values(self) -> dict[str, str | None]:
        """The columns that folders named `column=value` stand for."""
        pairs = (part.partition("=") for part in Path(self.name).parent.parts)
        return {
            unquote(name): None if value == _HIVE_NULL else unquote(value)
            for name, equals, value in pairs
            if name and equals
        }

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever goes wrong inside becomes an error that names this file."""
        try:
            yield
        except Error as error:
            raise type(error)(f"{self.name}: {error}") from None
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 12) : error.end + 12]
            raise SchemaError(
                f"{self.name}: the bytes {near!r} are not {error.encoding}; name the file's"
                " encoding with --encoding, such as cp1252 or utf-16"
            ) from None
        except (OSError, EOFError, UnicodeError, lzma.LZMAError, pa.ArrowException) as error:
            if isinstance(error, OSError) and error.errno:
                raise StorageError(f"{self.name}: {error.strerror}") from None
            raise SchemaError(f"{self.name}: cannot be read as {self.format}: {error}") from None

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.path.open("rb") as self._file:
            yield decompressing(self._file, self.compression)

    @contextmanager
    def open_text(self, encoding: str) -> Iterator[TextIO]:
        with self.open() as stream:
            # "utf-8-sig" is UTF-8 with or without a byte-order mark.
            codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
            with io.TextIOWrapper(stream, codec, newline="") as text:
                yield text


def read_line(text: TextIO) -> str:
    line = text.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise LimitError(f"a line is longer than {LONGEST_LINE >> 20} MiB")
    return line


def read_block(text: TextIO) -> str:
    """Whole lines, of about BLOCK_SIZE in all."""
    return text.read(BLOCK_SIZE) + read_line(text)


def count_lines(block: str) -> int:
    breaks = block.count("\n")
    return breaks + block.count("\r") - block.count("\r\n") if "\r" in block else breaks


def find_sources(
    names: Sequence[str], format: Format | None, scratch: Path, note: Callable[[str], None]
) -> list[Source]:
    """Expands folders and globs. `-` is standard input. Streams are copied into `scratch`."""
    sources: dict[Path, Source] = {}
    for name in names:
        for path in [Path(name)] if name == "-" else _expand(name, format, note):
            if path.resolve() not in sources:
                copy = scratch / str(len(sources))
                sources[path.resolve()] = _source(path, format, copy, from_stdin=name == "-")
    return list(sources.values())


def _expand(name: str, format: Format | None, note: Callable[[str], None]) -> Iterator[Path]:
    matches = [name] if Path(name).exists() else sorted(glob.glob(name, recursive=True))
    if not matches:
        raise NotFoundError(f"{name}: there is no such file")
    for match in map(Path, matches):
        if not match.is_dir():
            yield match
            continue
        # Leading dots and underscores mark the bookkeeping of other tools, such as _SUCCESS.
        visible = [
            path
            for path in sorted(match.rglob("*"))
            if path.is_file() and not any(part[0] in "._" for part in path.relative_to(match).parts)
        ]
        wanted = {format, None} if format else set(Format)
        for path in visible:
            if format_of(path) in wanted:
                yield path
            else:
                note(f"{path}: left out, since its name is not that of a {format or 'data'} file")
        if not any(format_of(path) in wanted for path in visible):
            raise NotFoundError(f"{match}: this folder has no {format or 'data'} files")


def _source(path: Path, format: Format | None, copy: Path, *, from_stdin: bool) -> Source:
    is_stream = from_stdin or not path.is_file()
    format = format or format_of(path) or (Format.CSV if is_stream else None)
    if format is None:
        raise SchemaError(f"{path}: this is not the name of a known kind of file; {FORMAT_HINT}")
    source = Source("stdin" if from_stdin else str(path), path, format, compression_of(path))
    needs_seeking = format in (Format.PARQUET, Format.ARROW)
    if not (is_stream or (source.compression and needs_seeking)):
        return source
    with source.reading(), copy.open("wb") as target:
        if from_stdin:
            shutil.copyfileobj(sys.stdin.buffer, target)
        else:
            with source.open() as stream:
                shutil.copyfileobj(stream, target)
    return Source(source.name, copy, format)
