"""Markdown tables whose cells stay text."""

from collections.abc import Iterable, Mapping

from spectral.text import markdown


def table(rows: Iterable[Mapping[str, object]]) -> str:
    """Columns are the keys that some row fills. Unpadded, so that one change is one line of a diff."""
    rows = list(rows)
    filled = {name for row in rows for name, cell in row.items() if cell != ""}
    columns = [name for name in dict.fromkeys(name for row in rows for name in row) if name in filled]
    lines: list[Iterable[object]] = [
        columns,
        ["---"] * len(columns),
        *([row.get(name, "") for name in columns] for row in rows),
    ]
    return (
        "\n".join(f"| {' | '.join(markdown(str(cell)) for cell in line)} |" for line in lines) if rows else ""
    )
