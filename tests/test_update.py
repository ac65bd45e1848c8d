import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hard import late_reversal
from oscillators import OSCILLATORS

import jaxsysid as jsi

DUFFING = OSCILLATORS["duffing"]
RECORD = DUFFING.record()


def model(records):
    p = {
        name: numpyro.sample(name, prior)
        for name, (_, prior) in DUFFING.parameters.items()
    }
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-5, 1))
    for index, record in enumerate(records):
        x0 = (dist.Normal(0, 0.2), dist.Normal(0, 2)) if index else (0.0, 0.0)
        z, _ = jsi.simulate(lambda t, x, u: DUFFING.field(p, x, u), record, x0)
        numpyro.sample(f"y{index}", dist.Normal(z, sigma), obs=record.y)


@pytest.fixture(scope="module")
def first():
    return jsi.fit(model, [RECORD[:900]])


def assert_same(updated, fresh):
    assert updated.attrs["log_evidence"] == pytest.approx(
        fresh.attrs["log_evidence"], abs=0.1
    )
    for name, draws in fresh.posterior.items():
        assert abs(updated.posterior[name].mean() - draws.mean()) < 0.15 * draws.std()
        assert (updated.posterior[name].std() / draws.std()).item() == pytest.approx(
            1, abs=0.1
        )


def test_a_tenth_more_data_matches_a_fresh_fit(first):
    updated, fresh = (
        jsi.update(model, first, [RECORD[:990]]),
        jsi.fit(model, [RECORD[:990]]),
    )
    assert_same(updated, fresh)
    assert updated.attrs["simulations"] < 5000
    # Each new sample of Gaussian noise is expected to score minus its entropy.
    entropy = np.log(first.posterior["sigma"].mean().item() * np.sqrt(2 * np.pi * np.e))
    assert updated.attrs["expected_increment"] == pytest.approx(-90 * entropy, abs=3)
    assert updated.attrs["expected_increment_sd"] == pytest.approx(
        np.sqrt(99 / 2), rel=0.2
    )
    assert abs(updated.attrs["surprise"]) < 3


def test_another_record_brings_its_own_initial_state(first):
    records = [RECORD[:900], DUFFING.record(seed=1)[300:500]]
    assert_same(jsi.update(model, first, records), jsi.fit(model, records))


def test_a_changed_system_shows(first):
    loosened = RECORD.y + 0.05 * RECORD.y * (np.arange(1000) >= 900)
    with pytest.warns(jsi.MisfitWarning):
        updated = jsi.update(model, first, [RECORD.replace(y=loosened)[:990]])
    assert updated.attrs["surprise"] > 5


def test_a_mode_that_no_earlier_draw_was_in_can_win():
    case = late_reversal(prior_mean=2.5)
    earlier = jsi.fit(case.model, 250)
    assert (earlier.posterior["a"] > 0).all()
    assert case.solved_by(jsi.update(case.model, earlier, 300))


def test_the_new_samples_alone_are_refused(first):
    with pytest.raises(ValueError, match="all the data"):
        jsi.update(model, first, [RECORD[100:]])


def test_an_unconverged_fit_is_not_followed_into_a_false_mode():
    def two_modes(y):
        x = numpyro.sample("x", dist.Uniform(-4, 4))
        numpyro.sample("y", dist.Normal(jnp.stack([x**2, 0.2 * x]), 0.1), obs=y)

    # Both x = 3 and x = -3 explain the first value, but only x = 3 the second.
    y = np.array([9.0, 0.6])
    stuck = jsi.fit(two_modes, y)
    stuck["posterior"]["x"] = -stuck["posterior"]["x"]
    stuck["sample_stats"]["total_log_likelihood"] -= 72
    stuck.attrs |= {"converged": 0, "log_evidence": np.nan}
    updated = jsi.update(two_modes, stuck, y)
    assert updated.posterior["x"].mean().item() == pytest.approx(3, abs=0.01)
