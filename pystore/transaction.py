"""Several writes and deletes as one commit."""

from collections.abc import Mapping
from typing import Self

from pystore.catalog import Catalog, TableState
from pystore.errors import Error
from pystore.maintain import Upkeep
from pystore.query import Params
from pystore.write import Staging


class Transaction:
    """Made by `Database.transaction`, for a `with` block.

    Its writes and deletes apply in order when the block ends, all or none. Until then no read sees
    them, and no lock is held.
    """

    def __init__(
        self,
        catalog: Catalog,
        upkeep: Upkeep,
        label: str | None,
        unchanged: Mapping[str, int] | None,
    ) -> None:
        self._catalog = catalog
        self._upkeep = upkeep
        self._staging = Staging(catalog, catalog.settings, label, unchanged)
        self._entered = False
        self.version: int | None = None
        """The version that it committed, once the block has ended."""

    def table(self, name: str) -> "TransactionTable":
        """The table of this name, to write to within the transaction."""
        if not self._entered:
            raise Error("a transaction commits when its block ends: use `with db.transaction()`")
        return TransactionTable(self._staging, self._catalog.current(name))

    def __enter__(self) -> Self:
        if self._entered:
            raise Error("a transaction can be used only once; start another")
        self._entered = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                self.version = self._upkeep.commit(self._staging)
        finally:
            self._staging.abandon()


class TransactionTable:
    """A table within a transaction. A call that raises leaves the earlier ones staged."""

    def __init__(self, staging: Staging, state: TableState) -> None:
        self._staging = staging
        self._name = state.definition.name
        self._id = state.id

    def write(
        self,
        data: object,
        *,
        partial: bool = False,
        delete_when: str | None = None,
        replace_where: str | None = None,
        params: Params | None = None,
    ) -> None:
        """Stages what `Table.write` does. The data is read now."""
        self._staging.write(
            self._name,
            data,
            partial=partial,
            delete_when=delete_when,
            replace_where=replace_where,
            params=params,
            table_id=self._id,
        )

    def delete(self, where: str, params: Params | None = None) -> None:
        """Stages what `Table.delete` does. It also deletes rows staged before it."""
        self._staging.delete(self._name, where, params, table_id=self._id)
