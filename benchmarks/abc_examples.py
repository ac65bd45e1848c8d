"""The four examples of Ben Abdessalem et al. (2017), as Markdown tables.

Run `python benchmarks/abc_examples.py [1 2 3 4]`. Example 1 takes some minutes, nearly
all of them in the rejection runs that it is checked against.
"""

import sys
from pathlib import Path

import numpy as np

import jaxsysid as jsi

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import abc_problems as slides

METHODS = (jsi.ABCSMC, jsi.ABCNS)
LOOSE = [100, 80, 60, 40, 30, 20, 10]
TOLERANCE = 0.035


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title, *names):
    print(f"\n{title}\n")
    row(*names)
    row(*["---"] * len(names))


def simulations(selection):
    return f"{sum(fit.attrs['simulations'] for fit in selection.fits.values()):,}"


def covered(fit, truth):
    intervals = {n: np.quantile(fit.posterior[n], [0.025, 0.975]) for n in truth}
    return sum(low < truth[n] < high for n, (low, high) in intervals.items())


def example_1():
    header(
        "Example 1",
        "Record",
        "Method",
        "P(cubic-quintic) at " + ", ".join(map(str, LOOSE)),
        "Largest gap",
        "P at 0.03",
        "Truths in 95 % intervals",
        "Simulations, adaptive tolerances",
    )
    for seed in range(5):
        record = slides.record_of(slides.QUINTIC, seed, noise=0.01)

        def run(method, record=record):
            selection = jsi.select(slides.EXAMPLE_1, record, method=method)
            history = selection.fits["cubic"].stages["probability"].to_numpy()
            return selection, history[: len(LOOSE), 1]

        def listed(probabilities):
            return " ".join(f"{p:.2f}" for p in probabilities)

        exact = run(jsi.ABCRejection(LOOSE, particles=600, max_simulations=1e8))[1]
        row(seed, "ABCRejection", listed(exact), "", "", "", "")
        for method in METHODS:
            found = run(method([*LOOSE, 0.03]))[1]
            selection = run(method(0.03))[0]
            row(
                seed,
                method.__name__,
                listed(found),
                f"{np.abs(found - exact).max():.3f}",
                f"{selection.probabilities['cubic-quintic']:.2f}",
                f"{covered(selection.fits['cubic-quintic'], slides.QUINTIC)} of 5",
                simulations(selection),
            )


def parameter_example(number, model):
    header(
        f"Example {number}",
        "Method",
        "Populations",
        "Acceptance: mean, last",
        "Entropy at 10, 1, 0.1, 0.035",
        "ESS",
        "Simulations",
        "Mean (sd)",
    )
    record = slides.record_of(slides.CUBIC)
    for method in METHODS:
        fit = jsi.fit(model, record, method=method(TOLERANCE))
        listed = jsi.fit(model, record, method=method([10, 1, 0.1, TOLERANCE]))
        acceptance = fit.stages["acceptance"].to_numpy()
        row(
            method.__name__,
            len(acceptance),
            f"{acceptance.mean():.2f}, {acceptance[-1]:.2f}",
            ", ".join(f"{h:.2f}" for h in listed.stages["entropy"].to_numpy()),
            round(fit.attrs["ess"]),
            f"{fit.attrs['simulations']:,}",
            ", ".join(
                f"{name} {float(x.mean()):.4g} ({float(x.std()):.2g})"
                for name, x in fit.posterior.items()
            ),
        )


def example_4():
    header("Example 4", "Method", "P(linear)", "Its last tolerance", "Simulations")
    record = slides.record_of(slides.CUBIC)
    for method in METHODS:
        selection = jsi.select(slides.EXAMPLE_4, record, method=method(TOLERANCE))
        row(
            method.__name__,
            f"{selection.probabilities['linear']:g}",
            f"{selection.fits['linear'].attrs['tolerance']:.3g}",
            simulations(selection),
        )


EXAMPLES = {
    "1": example_1,
    "2": lambda: parameter_example(2, slides.EXAMPLE_2),
    "3": lambda: parameter_example(3, slides.EXAMPLE_3),
    "4": example_4,
}

if __name__ == "__main__":
    for number in sys.argv[1:] or EXAMPLES:
        EXAMPLES[number]()
