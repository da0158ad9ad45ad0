"""G §4.5 and App. D: layers move together, less so the further apart they are."""

import math
from itertools import combinations

import numpy as np
from scipy.special import stdtr

from spectral.findings.dynamics import cascade
from spectral.findings.dynamics.cascade import layer_pairs
from spectral.findings.dynamics.generations import before_loops
from spectral.harness import rules
from spectral.harness.claim import Finding
from spectral.harness.details import with_interval
from spectral.harness.rules import Judgement
from spectral.harness.subjects import Subject, each_model, printed_for
from spectral.printed import paper, recompute

PAPER = paper("dynamics")
CURVE, TABLE = PAPER["exponential"], PAPER["table3"]
DISTANCE = np.array([row["layers"][1] - row["layers"][0] for row in TABLE])
RHO = [row["rho"] for row in TABLE]
UNPRINTED = [b - a for a, b in combinations(PAPER["layers"], 2) if [a, b] not in [r["layers"] for r in TABLE]]
OMITTED = "Table 3 omits two of the ten pairs"
BAND = CURVE["tau"] - CURVE["tau_error"], CURVE["tau"] + CURVE["tau_error"]

finding = Finding(
    "cascade",
    "Layers move together over about twenty layers",
    section="G §4.5, App. D",
    printed="ρ falls as exp(−d/τ), with τ = 19.8 ± 4.2 layers",
    order=5,
    headline=True,
    replicates=(PAPER["model"],),
    figures="spectral.report.figures.cascade",
)
audit = printed_for(PAPER["model"])
every_model = each_model("dynamics")
its_model = each_model("dynamics", where=lambda model: model.name == PAPER["model"])


def _tau(distance: np.ndarray, rho: np.ndarray) -> float:
    return cascade.length_of(cascade.fit_exponential(distance, rho).rate)


@finding.claim("tau", "paper", audit, lead=True)
def test_printed_tau(_: Subject) -> Judgement:
    """Nonlinear least squares on Table 3 gives τ = 19.8."""
    rho, printed = np.array(RHO), cascade.Exponential(CURVE["amplitude"], 1 / CURVE["tau"])
    details = {
        "standard error": cascade.tau_error(DISTANCE, rho, cascade.fit_exponential(DISTANCE, rho)),
        "τ, log-linear": cascade.log_linear_tau(DISTANCE, rho),
        "τ, if the omitted pairs were 0.25": _tau(np.r_[DISTANCE, UNPRINTED], np.r_[rho, 0.25, 0.25]),
        "least standard error that they allow": cascade.tau_error(DISTANCE, rho, printed, UNPRINTED),
    }
    tau = recompute(lambda values: _tau(DISTANCE, values), RHO)
    return rules.arithmetic(tau, CURVE["tau"], OMITTED).beside(details=details)


@finding.claim("correlation", "paper", audit)
def test_printed_correlation(_: Subject) -> Judgement:
    """In Table 3, ln ρ correlates with distance at r = −0.72."""
    r = recompute(lambda rho: np.corrcoef(DISTANCE, np.log(rho))[0, 1], RHO)
    details = {"r of ρ itself": np.corrcoef(DISTANCE, RHO)[0, 1]}
    return rules.arithmetic(r, CURVE["r"], OMITTED).beside(details=details)


@finding.claim("significance", "paper", audit)
def test_printed_significance(_: Subject) -> Judgement:
    """On Table 3's eight pairs, r = −0.72 has p = 0.019."""

    def p(r: float, pairs: int) -> float:
        return float(2 * stdtr(pairs - 2, -abs(r) * math.sqrt((pairs - 2) / (1 - r**2))))

    eight = recompute(lambda r: p(r[0], len(TABLE)), [CURVE["r"]])
    details = {"p on ten pairs": p(CURVE["r"], len(TABLE) + len(UNPRINTED))}
    return rules.arithmetic(eight, CURVE["p"], OMITTED).beside(details=details)


@finding.claim("adjacent", "paper", audit)
def test_printed_adjacent(_: Subject) -> Judgement:
    """Table 3's pairs at distance 9 have the abstract's ρ = 0.84."""
    rho = [
        value for value, apart in zip(RHO, DISTANCE, strict=True) if apart == PAPER["adjacent"]["distance"]
    ]
    details = {"without the lowest of the three": float(np.mean(sorted(rho)[1:]))}
    return rules.arithmetic(recompute(np.mean, rho), PAPER["adjacent"]["rho"]).beside(details=details)


@finding.claim("decoupling", "paper", audit)
def test_printed_decoupling(_: Subject) -> Judgement:
    """Table 3's Δρ averages −0.11 over distant pairs and −0.06 over near ones."""
    printed, parts = PAPER["decoupling"], {}
    for name, chosen in (
        ("distant", printed["distance"] <= DISTANCE),
        ("near", printed["distance"] > DISTANCE),
    ):
        deltas = [row["delta"] for row, kept in zip(TABLE, chosen, strict=True) if kept]
        parts[name] = rules.arithmetic(recompute(np.mean, deltas), printed[name], OMITTED)
    return rules.all_of(parts)


def _falloff(model: Subject, inside: bool) -> Judgement:
    run = model.run("dynamics")
    five = layer_pairs(run, inside=inside)
    tau = cascade.tau(five)
    details = {
        "τ": with_interval(tau),
        "τ/depth": tau.value / run["track"].shape[1],
        "τ, log-linear": cascade.log_linear_tau(five.distance, five.average),
        "τ, all pairs": with_interval(cascade.tau(layer_pairs(run, inside=inside, every=True))),
    }
    return rules.direction(cascade.fall(five), +1).beside(details=details)


@finding.claim("falloff", "measured", every_model, lead=True, quantity="difference in ρ")
def test_falloff(model: Subject) -> Judgement:
    """Changes in α correlate more between near layers than between distant ones."""
    return _falloff(model, inside=False)


def _tau_as_printed(model: Subject, inside: bool) -> Judgement:
    tau = cascade.tau(layer_pairs(model.run("dynamics"), inside=inside))
    return rules.number(tau, *BAND, null=math.inf).beside(CURVE["tau"])


@finding.claim("tau", "measured", its_model, lead=True, quantity="τ")
def test_tau(model: Subject) -> Judgement:
    """The correlation falls with τ = 19.8 ± 4.2 layers."""
    return _tau_as_printed(model, inside=False)


def _decoupling(model: Subject, inside: bool) -> Judgement:
    run = model.run("dynamics")
    pairs = layer_pairs(run, inside=inside)
    shuffled = layer_pairs(run, inside=inside, track="track.shuffled_response")
    details = {
        "near pairs": with_interval(cascade.decoupling(pairs, distant=False)),
        "response shuffled": with_interval(cascade.decoupling(shuffled)),
        "before any loop": with_interval(cascade.decoupling(layer_pairs(before_loops(run), inside=inside))),
    }
    printed = PAPER["decoupling"]["distant"] if model.name == PAPER["model"] else ""
    return rules.direction(cascade.decoupling(pairs), -1).beside(printed, details)


@finding.claim("decoupling", "measured", every_model)
def test_decoupling(model: Subject) -> Judgement:
    """Distant layers are less coupled in reasoning than in recall."""
    return _decoupling(model, inside=False)


@finding.claim("order", "controlled", every_model, lead=True, quantity="difference in ρ")
def test_beyond_shuffled(model: Subject) -> Judgement:
    """The correlation falls further with distance than it does for the same states in a shuffled order."""
    run = model.run("dynamics")
    real, shuffled = (
        layer_pairs(run, inside=True, track=name) for name in ("track", "track.shuffled_response")
    )
    with_prompt = cascade.fall_beyond(layer_pairs(run), layer_pairs(run, track="track.shuffled"))
    details = {
        "fall, shuffled": with_interval(cascade.fall(shuffled)),
        "τ, shuffled": with_interval(cascade.tau(shuffled)),
        "with the prompt shuffled in": with_interval(with_prompt),
    }
    return rules.direction(cascade.fall_beyond(real, shuffled), +1).beside(details=details)


@finding.claim("falloff", "controlled", every_model)
def test_falloff_inside(model: Subject) -> Judgement:
    """Near layers correlate more than distant ones in windows wholly inside the response."""
    return _falloff(model, inside=True)


@finding.claim("unlooped", "controlled", every_model, quantity="difference in ρ")
def test_falloff_before_loops(model: Subject) -> Judgement:
    """Near layers correlate more than distant ones inside the response, before it starts to loop."""
    return rules.direction(cascade.fall(layer_pairs(before_loops(model.run("dynamics")), inside=True)), +1)


@finding.claim("exponential", "controlled", every_model)
def test_exponential(model: Subject) -> Judgement:
    """Over all pairs of layers, an exponential explains more of the correlation than a line or a constant."""
    pairs = layer_pairs(model.run("dynamics"), inside=True, every=True)
    exponential, line = cascade.explained(pairs.distance, pairs.average)
    # A true exponential of the printed τ is nearly straight over 36 layers, so any advantage counts.
    parts = {
        "R² beyond a line's": rules.direction(cascade.exponential_advantage(pairs), +1, smallest=0),
        "fall, which a constant lacks": rules.direction(cascade.fall(pairs), +1),
    }
    return rules.all_of(parts).beside(details={"R², exponential": exponential, "R², line": line})


@finding.claim("tau", "controlled", its_model)
def test_tau_inside(model: Subject) -> Judgement:
    """τ is 19.8 ± 4.2 layers in windows wholly inside the response."""
    return _tau_as_printed(model, inside=True)


@finding.claim("decoupling", "controlled", every_model)
def test_decoupling_inside(model: Subject) -> Judgement:
    """Distant layers are less coupled in reasoning than in recall, in windows wholly inside the response."""
    return _decoupling(model, inside=True)
