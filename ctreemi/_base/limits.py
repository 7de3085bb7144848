"""Refusing what is too large. docs/api.md lists the limits."""

MOST_CELLS = 10**9  # of a table of numbers that we make
MOST_IMPUTED_VALUES = 10**10
MOST_CHARACTERS = 100_000  # of a condition, or a derived column's formula


def at_most(what: str, size: int, limit: int, advice: str = "") -> None:
    if size > limit:
        raise ValueError(f"{what}: {size:,}, and the limit is {limit:,}. {advice}".rstrip())


def check_result_size(n_rows: int, n_columns: int, columns: str) -> None:
    advice = f"Ask for fewer rows or {columns} at a time."
    at_most(f"Rows by {columns}", n_rows * n_columns, MOST_CELLS, advice)
