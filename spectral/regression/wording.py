"""A comparison of runs, as text."""

from spectral.regression.comparison import Comparison, Shift
from spectral.regression.layers import ranges


def describe(comparison: Comparison) -> str:
    blocks = [_suite(shift, comparison.span) for shift in comparison.shifts]
    if comparison.unpaired:
        blocks.append(f"Not compared, being on one side only: {', '.join(comparison.unpaired)}")
    return "\n\n".join([*blocks, "\n".join(map(_outcome, comparison.shifts))])


def _suite(shift: Shift, span: str) -> str:
    most, moved = max(shift.layers, key=lambda layer: layer.n), shift.moved
    lines = [
        f"{shift.suite}: α of the span {span}, B less A, on {shift.tasks} tasks (n = {most.n} {most.unit})",
        "layer  α in A         Δα  joint 95% interval",
    ]
    for at, layer in enumerate(shift.layers):
        interval = f"{layer.low:+9.5f} to {layer.high:+9.5f}"
        lines.append(
            f"{at:5}  {shift.before[at]:6.3f}  {layer.value:+9.5f} {interval}{'  moved' * (at in moved)}"
        )
    lines.append("Also different:" if shift.notes else "Nothing else differs.")
    return "\n".join([*lines, *(f"  {note}" for note in shift.notes)])


def _outcome(shift: Shift) -> str:
    if moved := shift.moved:
        most = max(moved, key=lambda at: abs(shift.layers[at].value))
        return (
            f"{shift.suite}: {len(moved)} of {len(shift.layers)} layers moved: {ranges(moved)}. The first is "
            f"layer {moved[0]}; the largest change is {shift.layers[most].value:+.5f}, at layer {most}."
        )
    reach = max(max(-layer.low, layer.high) for layer in shift.layers)
    if reach <= shift.tolerance:
        return f"{shift.suite}: the same. Every layer is within {shift.tolerance:g}."
    return (
        f"{shift.suite}: no layer is shown to have moved, but a change of up to {reach:.2g} is not ruled out."
    )
