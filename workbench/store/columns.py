"""Columns that are read and written as attributes."""

from typing import Generic, Protocol, TypeVar

from workbench.store.connection import Connection

T = TypeVar("T")


class Row(Protocol):
    db: Connection
    id: int


class Column(Generic[T]):
    """A column of the row that has its owner's id. Text is masked on the way in."""

    def __init__(self, table: str, column: str) -> None:
        self._table, self._column = table, column

    def __get__(self, row: Row, _: type) -> T:
        value: T = row.db.value(f"SELECT {self._column} FROM {self._table} WHERE id = ?", (row.id,))
        return value

    def __set__(self, row: Row, value: T) -> None:
        stored = row.db.safe(value) if isinstance(value, str) else value
        row.db.run(f"UPDATE {self._table} SET {self._column} = ? WHERE id = ?", (stored, row.id))
