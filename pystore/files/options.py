"""What the user can say about text files, where reading them is not enough to tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from pystore.errors import SchemaError


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


@dataclass(frozen=True)
class TextOptions:
    """None leaves a matter to be worked out from the file."""

    encoding: str = "utf-8"
    separator: str | None = None
    skip: int | None = None  # lines above the header
    header: bool | None = None
    decimal: str | None = None
    dates: DateOrder | None = None
    nulls: Sequence[str] = ()  # cells that mean null in every column, text included

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except (LookupError, UnicodeError):
            raise SchemaError(f"--encoding: {self.encoding!r} is not a text encoding") from None
        if self.separator is not None and (
            len(self.separator.encode()) != 1 or self.separator in '"\r\n'
        ):
            raise SchemaError("--separator must be one ASCII character, and not a quote")
        if self.decimal not in (None, ".", ","):
            raise SchemaError("--decimal must be '.' or ','")
