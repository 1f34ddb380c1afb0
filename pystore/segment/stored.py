"""What is known of a segment without opening it."""

from typing import NamedTuple

LOCAL = "local"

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
