"""Reading in key order, batch by batch, with a token that resumes anywhere."""

from pystore.cursor.cursor import Cursor

__all__ = ["Cursor"]
