"""The cost of measuring α, as a percentage of generation time, from recorded benchmarks."""

from functools import cache

from spectral.analysis.estimate import Estimate, mean
from spectral.evidence.timings import WHOLE, MonitorRace, read_races


@cache
def timed_models() -> dict[str, MonitorRace]:
    """Each model's race at batch 1. A GPU's is kept apart from a CPU's."""
    races = (race for race in read_races() if isinstance(race, MonitorRace) and WHOLE in race.seconds)
    return {f"{race.model}@gpu" if race.machine.gpu else race.model: race for race in races}


def percent(race: MonitorRace, method: str) -> Estimate:
    """What a method adds to the time of an unwatched generation, with the round as the unit."""
    return mean([100 * share for share in race.added(method)], "rounds")
