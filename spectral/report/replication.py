"""A paper's numbers for one of its models, beside ours."""

from collections.abc import Iterable

from spectral.harness.row import Row


def printed_beside_ours(rows: Iterable[Row]) -> list[dict[str, str]]:
    """A line of a table for each quantity. Where its size has a row of its own, that row's verdict stands."""
    by_quantity = {row.quantity: row for row in rows}
    return [
        {
            "Quantity": quantity,
            "Printed": row.printed,
            "Ours (95% interval)": row.shown,
            "Verdict": row.verdict,
        }
        for quantity, row in by_quantity.items()
    ]
