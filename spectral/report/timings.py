"""`overhead.md` and `performance.md`, from recorded benchmark results."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from spectral.evidence.timings import OURS, PAPERS_TOKENS, PLAIN, WHOLE, MonitorRace, Race
from spectral.files import write_text
from spectral.report.tables import table
from spectral.text import markdown

_OVERHEAD = """\
# What monitoring costs

Each round runs `model.generate` on 24-token prompts with no monitor, with ours and with each alternative.
Every method gives α for every window at every watched layer, the prompt's included. The alternatives solve
all their windows once the generation has ended, which is their best case but cannot be read as it runs.

- **Time on α** is counted inside the method, the final read included. For ours it is the time in every hook
  and torch's cost of calling them. For the alternatives it leaves out their capturing.
- **Share** is that time over the unmonitored generation's in the same round.
- **Whole run** is the change in the generation's wall time. It includes everything, and the machine's noise.

Figures are medians, with the least and the greatest round in brackets."""
_PERFORMANCE = """\
# Speed

Each baseline is timed in the same run as our code, in turn with it. Figures are medians, with the least and
the greatest round in brackets; a ratio is the baseline's median over ours. Stock calls and peers work in
float32, and ours in float64. The monitor is in [overhead.md](overhead.md)."""
_ALTERNATING = """\
Whole runs are too far apart in time to show one percent. Here a monitored and a plain decode loop take turns
at every step, so that they share the machine's noise. All of each loop's time counts, and the final read:"""
_NO_GPU = (
    "## GPU\n\nUnmeasured: these benchmarks have not run on a GPU. `make gpu` runs them and fills this in."
)


def write_timings(races: Sequence[Race], folder: Path) -> list[Path]:
    monitors = [race for race in races if isinstance(race, MonitorRace) or race.alternating]
    others = [race for race in races if race not in monitors]
    pages = {
        folder / "overhead.md": _page(_OVERHEAD, monitors, _overhead),
        folder / "performance.md": _page(_PERFORMANCE, others, _performance),
    }
    for path, text in pages.items():
        write_text(path, text)
    return list(pages)


def _page(opening: str, races: Sequence[Race], section: Callable[..., Iterator[str]]) -> str:
    blocks = [opening]
    for machine in dict.fromkeys(race.machine for race in races):
        blocks += [
            f"## {markdown(str(machine))}",
            *section([race for race in races if race.machine == machine]),
        ]
    if not any(race.machine.gpu for race in races):
        blocks.append(_NO_GPU)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _spread(values: Sequence[float], shown: Callable[[float], str]) -> str:
    return shown(median(values)) + (
        f" ({shown(min(values))} to {shown(max(values))})" if len(values) > 1 else ""
    )


def _time(seconds: float) -> str:
    return (
        f"{seconds * 1e3:.3g} ms"
        if seconds < 0.9995
        else f"{seconds:.3g} s"
        if seconds < 999
        else f"{seconds:,.0f} s"
    )


def _changes(race: Race, name: str) -> str:
    changes = [t / p - 1 for t, p in zip(race.seconds[name], race.seconds[PLAIN], strict=True)]
    return _spread(changes, "{:+.1%}".format)


def _overhead(recorded: Sequence[Race]) -> Iterator[str]:
    races = [race for race in recorded if isinstance(race, MonitorRace)]
    yield table(
        {
            "Model": race.model,
            "Batch": race.batch,
            "New tokens": race.tokens,
            "Layers": race.layers,
            "Window": race.window,
            "Method": name + ", read after every token" * race.live,
            "Time on α, a step": _time(median(race.inside[name]) / race.tokens),
            "Share": _spread(race.shares(name), "{:.2%}".format),
            "Whole run": _changes(race, name),
            "Unmonitored, a step": _time(median(race.seconds[PLAIN]) / race.tokens),
        }
        for race in races
        for name in sorted(race.inside, key=lambda name: name != OURS)
    )
    if alternating := [race for race in recorded if race.alternating]:
        yield _ALTERNATING
        yield table(
            {
                "All layers watched": race.work,
                "Rounds": len(race.seconds[OURS]),
                "Change in time": _changes(race, OURS),
            }
            for race in alternating
        )
    if wholes := [race for race in races if WHOLE in race.seconds]:
        yield f"The paper's own figure is for one SVD a layer, on an inference of {PAPERS_TOKENS} tokens:"
        yield table(
            {
                "Model": race.model,
                "Time": _spread(race.seconds[WHOLE], _time),
                f"Share of {PAPERS_TOKENS} steps": _spread(race.shares(WHOLE), "{:.2%}".format),
            }
            for race in wholes
        )


def _performance(races: Sequence[Race]) -> Iterator[str]:
    yield table(
        {
            "The machine's limit": race.work,
            "Best round": f"{rate:.0f} {race.limit}",
        }
        for race in races
        if (rate := race.amount / min(race.seconds[OURS]))
    )
    rows = []
    for race in (race for race in races if len(race.seconds) > 1):
        ours = {"Work": race.work, "Ours": _spread(race.seconds[OURS], _time)}
        for name in (name for name in race.seconds if name != OURS):
            times = [seconds / race.share.get(name, 1) for seconds in race.seconds[name]]
            scaled = f", scaled from {race.share[name]:.0%} of the tokens" if name in race.share else ""
            ratio = median(times) / median(race.seconds[OURS])
            rows.append(
                ours
                | {"Baseline": name + scaled, "Its time": _spread(times, _time), "Ratio": f"{ratio:.1f}×"}
            )
            ours = dict.fromkeys(ours, "")
    yield table(rows)
    yield table(
        {
            "With no baseline": race.work,
            "Time": _spread(race.seconds[OURS], _time),
            "Peak memory": ", ".join(f"{peak:,} MiB ({label})" for label, peak in race.peak_mib.items()),
        }
        for race in races
        if len(race.seconds) == 1 and not race.limit
    )
