"""Events, starts and switches: what happens between the samples."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.contrib.control_flow import cond
from scipy import integrate
from scipy.interpolate import CubicSpline

import jaxsysid as jsi

T = np.array([0.0, 4, 8, 12, 24, 36, 48])
SPARSE = jsi.Record(t=T)


def leaking(feed):
    return lambda t, x, u: feed(t) - 0.1 * x


def by_quadrature(feed, breaks, times=T):
    def level(end):
        inside = [x for x in breaks if 0 < x < end]
        pieces = zip([0, *inside], [*inside, end], strict=True)
        weighted = jax.jit(lambda t: feed(t) * jnp.exp(0.1 * (t - end)))
        return sum(integrate.quad(weighted, *ends)[0] for ends in pieces)

    return [level(end) for end in times]


DAILY = np.sort([*(np.arange(0, 49, 2.5)), *(np.arange(0, 49, 2.5) + 0.01)])
EDGES = [30.3, 31.0, 31.3, 31.325, 31.35, 31.7, 32.3]
FEEDS = {
    "where": (lambda t: jnp.where((t >= 31.3) & (t < 31.35), 400.0, 0.0), EDGES),
    "on a sample": (lambda t: jnp.where(t >= 8, 1.0, 0.0), [8]),
    "just after one": (lambda t: 1.0 * (t > 8), [8]),
    "heaviside": (
        lambda t: jnp.heaviside(t - 31.3, 0) - jnp.heaviside(t - 31.35, 0),
        EDGES,
    ),
    "a vector": (lambda t: (t > np.array([31.3, 31.35])) @ np.array([9.0, -9.0]), EDGES),
    "cond": (
        lambda t: jax.lax.cond((t > 31.3) & (t < 31.35), lambda: 9.0, lambda: 0.0),
        EDGES,
    ),
    "abs": (lambda t: 400.0 * (jnp.abs(t - 31.325) < 0.025), EDGES),
    "square": (lambda t: 400.0 * ((t - 31.325) ** 2 < 0.025**2), EDGES),
    "triangle": (lambda t: jnp.maximum(0, 9 - 360 * jnp.abs(t - 31.325)), EDGES),
    "table": (
        lambda t: jnp.interp(t, np.array(EDGES[2:5]), np.array([0, 9.0, 0])),
        EDGES,
    ),
    "periodic": (lambda t: 100.0 * (t % 2.5 < 0.01), DAILY),
    "tanh": (lambda t: jnp.tanh((t - 31.3) / 0.01) - jnp.tanh((t - 31.35) / 0.01), EDGES),
    "bell": (lambda t: 50 * jnp.exp(-(((t - 31.325) / 0.01) ** 2)), EDGES),
}


@pytest.mark.parametrize(("feed", "breaks"), FEEDS.values(), ids=FEEDS)
def test_a_pulse_that_the_field_switches_on_never_slips(feed, breaks):
    found = jsi.simulate(leaking(feed), SPARSE, 0.0)
    np.testing.assert_allclose(found, by_quadrature(feed, breaks), rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    "on", [lambda t, s: (t > s) & (t < s + 0.05), lambda t, s: abs(t - s - 0.025) < 0.025]
)
def test_the_time_of_a_switch_has_its_derivative(on):
    def level(start):
        return jsi.simulate(leaking(lambda t: 400.0 * on(t, start)), SPARSE, 0.0)[-1]

    for derivative in (jax.grad, jax.jacfwd):
        np.testing.assert_allclose(derivative(level)(31.3), 0.1 * level(31.3), 1e-5)


def fitting_k(field, record, sigma, **options):
    def model():
        k = numpyro.sample("k", dist.LogUniform(0.01, 1))
        x = jsi.simulate(lambda t, x, u: field(t, x, k), record, 0.0, **options)
        numpyro.sample("y", dist.Normal(x, sigma), obs=record.y)

    return model


def test_a_smooth_pulse_of_any_form_is_seen_by_the_refinement():
    def feed(t):
        return 20 / jnp.cosh((t - 30.75) / 0.05) ** 2

    y = by_quadrature(feed, [30, 30.75, 31.5]) + 0.01 * np.cos(T)
    fit = jsi.fit(fitting_k(lambda t, x, k: feed(t) - k * x, SPARSE.replace(y=y), 0.02))
    assert fit.posterior["k"].mean().item() == pytest.approx(0.1, abs=0.005)


def test_an_unknown_onset_is_inferred():
    def level(onset):
        return jsi.simulate(
            leaking(lambda t: 400.0 * (abs(t - onset) < 0.02)), SPARSE, 0.0
        )

    y = 16 * np.exp(-0.1 * (T - 29.0)) * (T > 29)

    def model():
        onset = numpyro.sample("onset", dist.Uniform(0, 48))
        numpyro.sample("y", dist.Normal(level(onset), 0.05), obs=y)

    onset = jsi.fit(model).posterior["onset"]
    assert onset.mean().item() == pytest.approx(29, abs=0.01)
    assert onset.std().item() == pytest.approx(0.5 / np.linalg.norm(y), rel=0.1)


@pytest.mark.parametrize("option", ["jump_ts", "step_ts", "dtmax"])
def test_a_controllers_times_are_the_records(option):
    def hidden(t):  # from the search for switches
        pulse = jax.lax.cond(
            t > -1, lambda: 400.0 * ((t >= 7.3) & (t < 7.35)), lambda: 0.0
        )
        return pulse

    value = 0.02 if option == "dtmax" else np.array([7.3, 7.35])
    pid = diffrax.PIDController(rtol=1e-9, atol=1e-9, **{option: value})
    found = jsi.simulate(leaking(hidden), SPARSE, 0.0, stepsize_controller=pid)
    np.testing.assert_allclose(found, by_quadrature(hidden, [7.3, 7.35]), rtol=1e-5)


def dosed(x):
    return x + 5


@pytest.mark.parametrize("solver", [None, diffrax.Kvaerno5()])
@pytest.mark.parametrize(
    "events",
    [
        [(-9, dosed), (0, dosed), 3.0, (8, dosed), (30.5, dosed), (99, dosed)],
        {30.5: dosed, 0: dosed, 8: dosed},
        (np.array([0, 8, 30.5]), dosed),
    ],
)
def test_events_map_the_state_and_a_sample_shows_it(events, solver):
    found = jsi.simulate(
        leaking(lambda t: 0.0), SPARSE, 1.0, solver=solver, events=events
    )
    doses = (5 * np.exp(-0.1 * (T - s)) * (s <= T) for s in (0, 8, 30.5))
    np.testing.assert_allclose(found, np.exp(-0.1 * T) + sum(doses), rtol=1e-5)


def test_events_leave_the_input_between_samples_as_it_is():
    t = np.linspace(0, 3, 16)
    record, area = jsi.Record(u=np.sin(3 * t), t=t), CubicSpline(t, np.sin(3 * t))
    found = jsi.simulate(lambda t, x, u: u, record, 0.0, events=[0.31, 0.33, 1.0])
    np.testing.assert_allclose(found, area.antiderivative()(t), atol=1e-12)


def test_events_repeat_in_a_periodic_record():
    record = jsi.Record(t=np.arange(10.0), periodic=True)
    found = jsi.simulate(leaking(lambda t: 0.0), record, 0.0, events={9.5: dosed})
    np.testing.assert_allclose(
        found, 5 * np.exp(-0.1 * (record.t + 0.5)) / (1 - 1 / np.e)
    )


def test_t0_is_the_time_of_x0_and_may_be_a_parameter():
    record = jsi.Record(t=20 + 0.1 * np.arange(30))

    def swing(t0):
        return jsi.simulate(lambda t, x, u: (x[1], -4 * x[0]), record, (1.0, 0.0), t0=t0)[
            0
        ]

    np.testing.assert_allclose(swing(0.0), np.cos(2 * record.t), atol=1e-7)
    slopes = jax.jacfwd(swing)(18.0)
    np.testing.assert_allclose(slopes, 2 * np.sin(2 * (record.t - 18)), atol=1e-7)


def test_doses_before_the_first_sample_are_fitted():
    t = np.array([0.5, 1, 2, 4, 8, 12.5, 16, 24])
    y = 5 * np.exp(-0.2 * t) + 5 * np.exp(-0.2 * (t - 12)) * (t > 12)
    options = {"t0": 0, "events": {0: dosed, 12: dosed}}
    model = fitting_k(lambda t, x, k: -k * x, jsi.Record(y=y, t=t), 0.01, **options)
    assert jsi.fit(model).posterior["k"].mean().item() == pytest.approx(0.2, abs=1e-4)


def test_the_kalman_filter_sees_a_pulse_too():
    feed, breaks = FEEDS["where"]
    series = jsi.noise.Process(1.0, 1e-9)(
        leaking(feed), SPARSE, 0.0, lambda t, x, u, dx: x, drives=1.0
    )
    mean, _ = series.one_step_moments(np.zeros(len(T)))
    np.testing.assert_allclose(mean, by_quadrature(feed, breaks), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"t0": 5.0}, "after the first sample"),
        ({"t0": -1e9}, "time steps before"),
        ({"events": [np.nan]}, "finite times"),
        ({"events": [dosed]}, "is a pair"),
        ({"events": {1.0: lambda x: (x, x)}}, "event's map must return"),
    ],
)
def test_bad_times_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        jsi.simulate(leaking(lambda t: 0.0), SPARSE, 0.0, **options)


def in_a_cond(function):
    return lambda c: cond(c > 0, function, function, c)


@pytest.mark.parametrize("wrap", [jax.jit, jax.checkpoint, handlers.block, in_a_cond])
def test_a_simulation_is_refined_wherever_it_is_and_however_it_was_traced(wrap):
    t, lines = 0.1 * np.arange(64), 2 * np.pi / 6.4 * np.array([2, 3, 4])
    waves = np.exp(1j * np.outer(t, lines))
    y = (waves / (9 - lines**2 + 0.3j * lines)).real.sum(1)
    record = jsi.Record(u=waves.real.sum(1), y=y, dt=0.1, periodic=True)

    @wrap
    def response(c):
        field = lambda t, x, u: (x[1], u - c * x[1] - 9 * x[0])  # noqa: E731
        return jsi.simulate(field, record, (0.0, 0.0))[0]

    def model():
        c = numpyro.sample("c", dist.Uniform(0.1, 0.6))
        numpyro.sample("y", dist.Normal(response(c), 0.01), obs=record.y)

    before = response(jnp.array(0.3))
    fit = jsi.fit(model)
    assert fit.posterior["c"].mean().item() == pytest.approx(0.3, abs=2e-4)
    assert 1 < fit.attrs["lead_in"] < 64
    np.testing.assert_array_equal(response(jnp.array(0.3)), before)
