"""All that is computed from a run's draws, for its result."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .._methods.base import Info, Outcome
from .._methods.surfaces import summit
from .._runtime.files import own_version
from .._runtime.threads import one_blas_thread
from .._target.budget import Stop
from .._target.forward import Forward
from .._target.program import records_in
from .._target.program_target import ProgramTarget
from .._target.summary import Summary, summarise
from . import alarms, digests, layout, misfit
from .layout import DRAWS, draws_group, scored_group, stored_name

_PRIOR_DRAWS = 2000
# For the criteria, the top of the likelihood need be known only to this many nats.
_TOP_STEPS, _TOP_TOLERANCE = 20, 1e-4


@one_blas_thread()
def report(
    target: ProgramTarget, outcome: Outcome, history: Sequence[Info], **attrs: Any
) -> xr.DataTree:
    """The result of a run: a plain DataTree in arviz's layout."""
    program, resolution = target.program, outcome.resolution
    summary = summarise(target, outcome.theta, resolution, outcome.has_likelihood)
    tree = xr.DataTree.from_dict({"posterior": draws_group(summary.values)})
    tree.attrs = _attrs(target, outcome, summary) | attrs
    _add(tree, sample_stats=draws_group(_sample_stats(outcome, summary)))
    prior = {}
    with _sparing("prior draws"):
        prior = program.sample_prior(np.random.default_rng(0), 1, _PRIOR_DRAWS)[1]
        _add(tree, prior=draws_group({name: prior[name] for name in program.latents}))
    with _sparing("data"):
        _add_data(tree, target, summary)
    with _sparing("history"):
        _add(tree, stages=_history_group(history))
    with _sparing("point estimates"):
        _add(tree, point_estimates=_points_group(target, outcome))
    if outcome.has_likelihood:
        with _sparing("pointwise terms"):
            _add_pointwise(tree, target, outcome, summary)
        with _sparing("peak likelihood"):
            _add_likelihoods(tree, target, outcome, summary.log_likelihood.ravel())
        with _sparing("checks of its fit"):
            causes = []
            if not outcome.failure:
                causes += misfit.bound_causes(summary, prior, program)
            if not outcome.failure or "log_evidence_bound" in outcome.attrs:
                causes += misfit.residual_causes(tree, program)
            tree.attrs |= {"misfit": int(bool(causes)), "misfit_cause": "; ".join(causes)}
    tree.attrs["simulations"] = round(target.simulations)
    return tree


@contextlib.contextmanager
def _sparing(part: str) -> Iterator[None]:
    """The draws may have taken hours, so nothing that is added to them may lose them."""
    try:
        yield
    except Exception as error:
        alarms.warn(f"The result lacks its {part}, because of {error!r}.", RuntimeWarning)


def _add(tree: xr.DataTree, **groups: xr.Dataset) -> None:
    tree.update({name: xr.DataTree(group) for name, group in groups.items() if group})


def _sample_stats(outcome: Outcome, summary: Summary) -> dict[str, np.ndarray]:
    if not outcome.has_likelihood:
        return dict(outcome.sample_stats)
    total = summary.log_likelihood
    densities = {"lp": summary.log_prior + total, "total_log_likelihood": total}
    return {**outcome.sample_stats, **densities}


def _add_likelihoods(
    tree: xr.DataTree, target: ProgramTarget, outcome: Outcome, of_draws: np.ndarray
) -> None:
    """At the top and at the posterior mean, for the criteria; and over the prior."""
    theta, resolution = np.concatenate(outcome.theta), outcome.resolution
    best = np.argmax(np.nan_to_num(of_draws, nan=-np.inf))
    attrs = tree.attrs
    attrs["max_log_likelihood"] = float(of_draws[best])
    attrs["log_likelihood_at_mean"] = attrs["failed_share"] = np.nan
    with contextlib.suppress(Stop):
        at_mean = target.evaluate(theta.mean(0, keepdims=True), resolution)
        attrs["log_likelihood_at_mean"] = float(at_mean[0, 1])
        start = theta.mean(0) if at_mean[0, 1] > of_draws[best] else theta[best]
        top = summit(target, resolution, start, False, _TOP_STEPS, _TOP_TOLERANCE)
        attrs["max_log_likelihood"] = max(top[1], attrs["max_log_likelihood"])
        attrs["failed_share"] = target.failed_share(resolution)


def _add_data(tree: xr.DataTree, target: ProgramTarget, summary: Summary) -> None:
    program, observations = target.program, target.layout
    given = records_in(program.args)
    # A record that was passed into a user's `jit` is no longer at hand.
    simulated = [x for x in program.records if isinstance(x.t, np.ndarray)]
    paired = observations.scored if summary.terms and summary.block == 1 else {}
    _add(
        tree,
        observed_data=scored_group(observations.data, paired),
        constant_data=layout.inputs_group(simulated or given),
        records=layout.records_group(given),
    )


def _add_pointwise(
    tree: xr.DataTree, target: ProgramTarget, outcome: Outcome, summary: Summary
) -> None:
    scored = target.layout.scored
    terms = {name: x for name, x in summary.terms.items() if scored[name].any()}
    likelihood = scored_group(terms, scored if summary.block == 1 else {}, DRAWS)
    if summary.block > 1:
        # Sums of blocks must not be lined up with the data.
        names = list(map(stored_name, terms))
        renamed = {
            likelihood[n].dims[2]: layout.dimension(f"{n}_term", names) for n in names
        }
        likelihood = likelihood.rename(renamed)
    moments = {name: np.stack(pair) for name, pair in summary.fitted.items()}
    _add(
        tree,
        log_likelihood=likelihood.assign_attrs(samples_per_term=summary.block),
        log_prior=draws_group(summary.log_priors),
        fitted=layout.labelled_group(moments, "moment", ["mean", "sd"]),
    )
    if summary.block == 1:
        replicas = _replicas(target, outcome, summary)
        _add(tree, posterior_predictive=scored_group(replicas, scored, DRAWS))


def _replicas(
    target: ProgramTarget, outcome: Outcome, summary: Summary
) -> dict[str, Any]:
    """A draw of each sample given the earlier ones, as its log likelihood term has it."""
    found, shape = dict(summary.replicas), outcome.theta.shape[:2]
    if target.layout.data.keys() - found.keys():
        count, program = shape[0] * shape[1], target.program
        values = {name: np.concatenate(summary.values[name]) for name in program.latents}
        # A distribution of the user's own need not be able to sample.
        with contextlib.suppress(NotImplementedError):
            forward = Forward(program, values, count, np.random.default_rng(0))
            found = forward(outcome.resolution, np.arange(count).reshape(shape)) | found
    return {name: found[name] for name in target.layout.data if name in found}


def _points_group(target: ProgramTarget, outcome: Outcome) -> xr.Dataset:
    if not outcome.points:
        return xr.Dataset()
    theta = np.stack(list(outcome.points.values()))
    values = summarise(target, theta, outcome.resolution, False).values
    return layout.labelled_group(values, "estimate", list(outcome.points))


def _history_group(history: Sequence[Info]) -> xr.Dataset:
    columns = {}
    for key in dict.fromkeys(key for row in history for key in row if key != "progress"):
        blank = np.nan * next(
            np.asarray(row[key], float) for row in history if key in row
        )
        columns[key] = np.array([row.get(key, blank) for row in history], float)
    return layout.group(columns, ["stage"])


def _attrs(target: ProgramTarget, outcome: Outcome, summary: Summary) -> dict[str, Any]:
    """Only numbers and strings, since netCDF holds nothing else."""
    program = target.program
    sites = [name for name in program.observed if name not in program.factors]
    attrs = {
        "format_version": layout.FORMAT_VERSION,
        "inference_library": "jaxsysid",
        "inference_library_version": own_version(),
        "converged": int(not outcome.failure),
        "failure": outcome.failure,
        **outcome.resolution._asdict(),
        "parameters": target.dimension,
        **digests.scored_data(target),
        "latent_sites": json.dumps(list(program.latents)),
        "observed_sites": json.dumps(sites),
        "omitted_sites": json.dumps(summary.omitted),
        "initial_states": json.dumps(program.states),
        "arguments_digest": digests.arguments_digest(program.args),
        "output_channels": json.dumps(
            [len(record.output_names) for record in records_in(program.args)]
        ),
        **outcome.attrs,
    }
    if outcome.log_evidence is not None:
        attrs["log_evidence"] = np.nan if outcome.failure else outcome.log_evidence
        attrs["log_evidence_se"] = np.nan if outcome.failure else outcome.log_evidence_se
    return attrs
