"""The cost of measuring α, as a percentage of generation time, from recorded benchmarks."""

from functools import cache

from spectral.analysis.estimate import Estimate, mean
from spectral.evidence.timings import WHOLE, MonitorRace, read_races


@cache
def timed_models() -> dict[str, MonitorRace]:
    """Each model's race at batch 1 with all layers watched. A GPU's is kept apart from a CPU's."""
    races = (race for race in read_races() if isinstance(race, MonitorRace) and WHOLE in race.seconds)
    return {race.model + "@gpu" * bool(race.machine.gpu): race for race in races}


def percent(race: MonitorRace, method: str) -> Estimate:
    return mean([100 * share for share in race.shares(method)], "rounds")
