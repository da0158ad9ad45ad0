"""Our own experiment on pairs: what α responds to, when one thing in a solved problem is changed.

The paper says that α is higher when reasoning fails (§4.7). Each solution here stands beside copies of the
same length: with wrong results, with its end replaced by a repeat of its start, or by other text.
"""

from collections.abc import Sequence

from spectral.evidence.format import Run
from spectral.findings.edits import changed_share, changes, log_probability, mean_change
from spectral.harness import rules
from spectral.harness.answers import Answer, Rows, Standing
from spectral.harness.claim import Finding
from spectral.harness.pools import each_model_and_all, pool_of
from spectral.harness.rules import Judgement, Verdict
from spectral.harness.subjects import Group
from spectral.harness.wording import with_interval, with_range

finding = Finding(
    "repetition",
    "α responds to repeated text, and less to wrong results",
    section="our own experiment",
    printed="nothing; §4.7 says that α is higher when reasoning fails",
    order=9,
    headline=True,
    figures="spectral.report.figures.edits",
)
models_and_all = each_model_and_all("edits")
CHANGE, TWIN = "change in α", "in the untrained twin"
OTHER_AT_MOST = "its upper limit"


def rise_with_a_repeat(runs: Sequence[Run]) -> Judgement:
    """The rule of `repeat`."""
    other = mean_change(runs[0], changes(runs, "other_quarter"))
    judgement = rules.direction(mean_change(runs[0], changes(runs, "repeat_quarter")), +1)
    return judgement.beside(details={"other text in its place": other.value, OTHER_AT_MOST: other.high})


def errors_against_a_repeat(runs: Sequence[Run]) -> Judgement:
    """The rule of `errors`. Its estimate is the change with wrong results."""
    wrong, repeat = changes(runs, "wrong"), changes(runs, "repeat_few")
    margins = {"a rise as large as the repeat's": repeat - wrong, "a fall as large": repeat + wrong}
    smaller = rules.all_of(
        {
            f"short of {name}": rules.direction(mean_change(runs[0], margin), +1, smallest=0)
            for name, margin in margins.items()
        }
    )
    judgement = Judgement(smaller.verdict, mean_change(runs[0], wrong), smaller.reason, p=smaller.p)
    return judgement.beside(
        details={"a repeat of as many tokens": with_interval(mean_change(runs[0], repeat))}
    )


@finding.claim("repeat", "measured", models_and_all, lead=True, quantity=CHANGE)
def test_repeat(models: Group) -> Judgement:
    """α rises when the last quarter of a solution is replaced by a repeat of its start."""
    twins = models.twins("edits")
    untrained = mean_change(twins[0], changes(twins, "repeat_quarter"))
    return rise_with_a_repeat(models.each("edits")).beside(details={TWIN: untrained.value})


@finding.claim("errors", "controlled", models_and_all, lead=True, quantity=CHANGE)
def test_errors(models: Group) -> Judgement:
    """Wrong results, carried through, move α less than a repeat of as many tokens raises it."""
    runs, twins = models.each("edits"), models.twins("edits")
    untrained = mean_change(twins[0], changes(twins, "wrong"))
    details = {TWIN: untrained.value, "share of tokens changed": changed_share(runs)}
    return errors_against_a_repeat(runs).beside(details=details)


@finding.claim("noticed", "controlled", models_and_all, quantity="change in log-probability, in nats a token")
def test_noticed(models: Group) -> Judgement:
    """The model notices the wrong results: their solution has a lower log-probability."""
    runs = models.each("edits")
    return rules.direction(mean_change(runs[0], changes(runs, "wrong", log_probability)), -1)


@finding.claim("gsm8k_repeat", "measured", pool_of("public"), quantity=CHANGE)
def test_repeat_in_gsm8k(models: Group) -> Judgement:
    """In GSM8K's solutions too, α rises when the last quarter is replaced by a repeat."""
    return rise_with_a_repeat(models.each("public"))


@finding.claim("gsm8k_errors", "controlled", pool_of("public"), quantity=CHANGE)
def test_errors_in_gsm8k(models: Group) -> Judgement:
    """In GSM8K's solutions too, wrong results move α less than a repeat of as many tokens raises it."""
    runs = models.each("public")
    noticed = mean_change(runs[0], changes(runs, "wrong", log_probability))
    return errors_against_a_repeat(runs).beside(details={"change in log-probability": with_interval(noticed)})


def answer(rows: Rows) -> Answer:
    """Both halves have to hold."""
    repeat, errors = rows.deciding("repeat", "measured"), rows.deciding("errors", "controlled")
    verdict = Standing(min(repeat.verdict, errors.verdict, key=rules.WORST_FIRST.index))
    noticed = rows.optional("noticed", "controlled")
    against = {
        Verdict.SUPPORTED: "less than",
        Verdict.INCONCLUSIVE: "not clearly less than",
        Verdict.REFUTED: "no less than",
    }[errors.verdict]
    public = rows.optional("gsm8k_errors", "controlled")
    confirmed = public is not None and public.verdict == Verdict.SUPPORTED != errors.verdict
    lowers = "; unrelated text lowers it" if repeat.detail(OTHER_AT_MOST) < 0 else ""
    return Answer.of(
        verdict,
        f"Repeating a quarter of a solution moves α by {with_range(repeat)}{lowers}.",
        f"Wrong results move it by {with_range(errors, 3)}, {against} an equally small repeat raises it"
        + (" (on GSM8K, less)." if confirmed else "."),
        "Log-probability notices them." if noticed and noticed.verdict == Verdict.SUPPORTED else "",
    )
