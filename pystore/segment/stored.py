"""What is known of a segment without opening it."""

from typing import NamedTuple

LOCAL, ARCHIVE = "local", "archive"

# A smaller segment is stored in the catalog, or else read whole instead of mapped.
SMALL_BYTES = 256 * 1024


class StoredSegment(NamedTuple):
    id: str
    rows: int
    size: int
    decoded_size: int  # about how many bytes its rows take as Arrow
    in_file: bool  # otherwise a blob in the catalog
    partition: str = ""
    tombstone: bool = False
    tier: str = LOCAL
    # The object that holds the pages of an archived segment, whose file is then just a stub.
    url: str = ""
    object_size: int = 0
