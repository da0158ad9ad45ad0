"""Corpus spectra with both fits, and how far the choices that the paper leaves open move them."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from spectral.corpus.fits import exponential, participation, power_law
from spectral.corpus.protocol import CAPS, COVERAGES, KEPT, WINDOWS
from spectral.evidence.format import Run
from spectral.findings.corpora import decay
from spectral.harness.subjects import Catalog, with_evidence
from spectral.printed import paper
from spectral.report.figures.style import COLOURS, MEASURED, PRINTED, Drawn, canvas, literal

_CHOICES = {
    "bigram": "default",
    "shuffled": "words shuffled",
    "punctuation": "punctuation counted",
    "whitespace": "split at white space",
    "pooled": "rare words pooled",
    "deleted": "rare words deleted",
    **{f"cap{cap}": f"{cap:,} words" for cap in CAPS},
    **{f"cover{share}": f"{share}% coverage" for share in COVERAGES},
    **{f"window{window}": f"window {window}" for window in WINDOWS},
    **{f"forward{window}": f"window {window}, forward" for window in WINDOWS},
    "punctuation2": "window 2, punctuation",
    "pooled2": "window 2, rare pooled",
    "kept": f"{max(KEPT)} values kept",
}


def spectra_figure(spectra: Mapping[str, np.ndarray]) -> Figure:
    figure, panels = canvas(len(spectra), columns=2, width=5.2)
    for panel, (name, values) in zip(panels, spectra.items(), strict=True):
        index, straight, power = np.arange(len(values)), exponential(values), power_law(values)
        panel.semilogy(index, values, ".", color=MEASURED, markersize=4, label="measured")
        label = f"exponential: λ = {straight.ratio:.3f}, R² = {straight.r2:.2f}"
        panel.plot(index, straight.fitted, color=COLOURS[1], label=label)
        panel.plot(index, power.fitted, color=COLOURS[2], label=f"power law: R² = {power.r2:.2f}")
        panel.set(title=literal(name), xlabel="index n", ylabel="singular value")
        panel.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        if values[0] < 100 * values[-1]:
            panel.yaxis.get_major_locator().set_params(subs=(1, 2, 5))  # type: ignore[call-arg]
        panel.legend(frameon=False, fontsize=9)
    return figure


def _choices_figure(runs: Mapping[str, Run]) -> Figure:
    figure, (left, right) = canvas(2, width=5.2, height=5.6)
    places = np.arange(len(_CHOICES))
    for name, run in runs.items():
        spectra = [decay.whole(run, variant) for variant in _CHOICES]
        left.plot([decay.ratio(values) for values in spectra], places, "o", markersize=4)
        right.semilogx(
            [participation(values) for values in spectra], places, "o", markersize=4, label=literal(name)
        )
    left.axvline(paper("depth")["decay"]["ratio"], color=PRINTED)
    right.axvline(
        paper("depth")["depth"]["participation_ratio"], color=PRINTED, label="printed, for Wikipedia"
    )
    left.set(xlabel="λ", yticks=places, yticklabels=list(_CHOICES.values()))
    right.set(xlabel="participation ratio", yticks=places, yticklabels=[], xticks=[10, 20, 50, 100, 200])
    left.locator_params(axis="x", nbins=5)
    right.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    for panel in (left, right):
        panel.invert_yaxis()
        panel.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def draw(catalog: Catalog) -> Iterator[Drawn]:
    runs = {corpus.key: run for corpus, run in with_evidence(catalog.corpora, "spectrum").items()}
    if not runs:
        return
    figure = spectra_figure({name: decay.whole(run) for name, run in runs.items()})
    if "wikipedia" in runs:
        printed, panel = paper("depth")["decay"], figure.axes[list(runs).index("wikipedia")]
        panel.plot(printed["indices"], printed["values"], "x", color=PRINTED, label="printed")
        panel.legend(frameon=False, fontsize=9)
    yield Drawn("decay-spectra", "The top singular values of each bigram matrix, with both fits.", figure)
    caption = "λ and the participation ratio when one choice at a time is changed from the default."
    yield Drawn("decay-choices", caption, _choices_figure(runs))
