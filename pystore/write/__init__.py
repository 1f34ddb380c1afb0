"""Loading, folding and deleting rows, staged into commits."""

from pystore.write.staging import Staging

__all__ = ["Staging"]
