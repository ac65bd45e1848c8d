import diffrax
import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, init_to_value
from scipy import stats
from scipy.integrate import solve_ivp

import jaxsysid as jsi
from jaxsysid import noise, terms

WHITE = noise.White(1e-3)
TIMES = 0.01 * np.arange(200)
SPRING = terms.Linear(50) + terms.Viscous(0.8) + terms.Cubic(300)
# The displacement, velocity and acceleration of a base that starts at rest.
BASE = (
    lambda t: 0.02 * (1 - np.cos(5 * t)),
    lambda t: 0.1 * np.sin(5 * t),
    lambda t: 0.5 * np.cos(5 * t),
)
QUANTITIES = ["displacement", "velocity", "acceleration"]


def sites(program, *args, seed=0, **values):
    program = handlers.seed(handlers.substitute(program, values), seed)
    return {
        name: site["value"]
        for name, site in handlers.trace(program).get_trace(*args).items()
    }


def solve(rate, start):
    x = solve_ivp(rate, (0, TIMES[-1]), start, t_eval=TIMES, rtol=1e-11, atol=1e-13).y
    return x, np.array(rate(TIMES, x))


def test_a_stiff_structure_takes_an_implicit_solver():
    links = {(0, "ground"): terms.Linear(50) + terms.Viscous(1e5)}
    model = jsi.Structure(
        [1], links, [("displacement", 0)], noise=WHITE, solver=diffrax.Kvaerno3()
    )
    found = sites(model.response, jsi.Record(u=np.ones(200), t=TIMES))["response"]
    # So heavy a damper makes it creep.
    creep = -np.expm1(-50 * TIMES / 1e5) / 50
    np.testing.assert_allclose(found.ravel(), creep, atol=1e-4 * creep.max())


@pytest.mark.parametrize(
    ("excitation", "order"), [("base displacement", 0), ("base_acceleration", 2)]
)
def test_every_sensor_on_a_moving_base_matches_scipy(excitation, order):
    def rate(t, x):
        z, v = x[0] - BASE[0](t), x[1] - BASE[1](t)
        return x[1], -(50 * z + 0.8 * v + 300 * z**3 + 0.6 * x[1] + 7 * x[0]) / 2

    x, dx = solve(rate, [0.01, -0.05])
    absolute = [*x, dx[1]]
    relative = [x - base(TIMES) for x, base in zip(absolute, BASE, strict=True)]
    model = jsi.Structure(
        [2],
        {(0, "base"): SPRING, (0, "ground"): terms.Viscous(0.6) + terms.Linear(7)},
        [(prefix + name, 0) for prefix in ("", "relative_") for name in QUANTITIES],
        excitation,
        x0=[(0.01, -0.05)],
        input_offset=0.3,
        noise=WHITE,
    )
    found = sites(model.response, jsi.Record(u=BASE[order](TIMES) + 0.3, t=TIMES))
    for column, expected in zip(found["response"].T, absolute + relative, strict=True):
        np.testing.assert_allclose(column, expected, atol=3e-4 * np.ptp(expected))


def test_a_base_that_is_already_moving_carries_the_initial_state():
    model = jsi.Oscillator(SPRING, excitation="base_displacement", noise=WHITE)
    ramp = jsi.Record(u=1 + 2 * TIMES, t=TIMES)
    np.testing.assert_allclose(
        sites(model.response, ramp)["response"], ramp.u, atol=1e-10
    )


def test_two_masses_with_two_forces_match_scipy():
    def rate(t, x):
        z, v = x[2] - x[0], x[3] - x[1]
        link = 50 * z + 0.8 * v + 300 * z**3
        return x[1], (np.cos(3 * t) + link - 20 * x[0]) / 2, x[3], (t - link) / 0.5

    x, dx = solve(rate, np.zeros(4))
    model = jsi.Structure(
        masses=[dist.Uniform(1, 3), 0.5],
        links={(0, "ground"): terms.Linear(dist.Uniform(1, 30)), (1, 0): SPRING},
        measured=[("acceleration", 1), ("displacement", 0)],
        forced=[1, 0],
        noise=noise.White(dist.Uniform(0, 1)),
    )
    record = jsi.Record(u=np.column_stack([TIMES, np.cos(3 * TIMES)]), t=TIMES)
    found = sites(model.response, record, m_0=2.0, k_0_ground=20.0)
    np.testing.assert_allclose(found["response"].T, [dx[3], x[0]], atol=1e-7)
    assert found["sigma"].shape == (2,)


def test_the_harvester_follows_equation_5_1():
    gearing = (2 * np.pi / 0.02) ** 2

    def rate(t, x):
        resisting = 2e-5 * gearing * x[1] + 250 * x[0] + 0.4 * np.tanh(50 * x[1])
        return x[1], (-8 * BASE[2](t) - resisting) / (8 + 3e-5 * gearing)

    x, dx = solve(rate, [0, 0])
    model = jsi.Harvester(8, 3e-5, 0.02, 250, 2e-5, terms.Coulomb(0.4, 50), noise=WHITE)
    record = jsi.Record(u=BASE[2](TIMES), t=TIMES)
    np.testing.assert_allclose(
        sites(model.response, record)["response"], dx[1] + record.u, atol=1e-6
    )
    np.testing.assert_allclose(
        sites(model.restoring_force, record)["displacement"], x[0], atol=1e-7
    )


@pytest.mark.parametrize("delay", [0.003, -0.004, 0.023])
def test_a_sensor_has_a_gain_an_offset_and_a_delay(delay):
    model = jsi.Oscillator(
        terms.Linear(900),
        excitation="none",
        x0=(1, 0),
        gain=-2,
        offset=5,
        delay=delay,
        noise=WHITE,
    )
    found = sites(model.response, jsi.Record(t=TIMES))["response"]
    known = slice(round(max(delay, 0) / 0.01), None)
    expected = 5 - 2 * np.cos(30 * (TIMES - delay))
    np.testing.assert_allclose(found[known], expected[known], atol=1e-4)
    # The samples before that are extrapolated.
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_a_rig_adds_the_inertia_of_what_moves():
    rig = jsi.Rig(terms.Viscous(3) + terms.Linear(4), m=2, offset=1, noise=WHITE)
    found = sites(rig.response, jsi.Record(u=BASE[0](TIMES), t=TIMES))["response"]
    expected = 1 + sum(c * base(TIMES) for c, base in zip((4, 3, 2), BASE, strict=True))
    np.testing.assert_allclose(found, expected, atol=2e-3)


def experiment(seed, model, length=200):
    record = jsi.Record(u=np.random.default_rng(seed).normal(0, 10, length), dt=0.02)
    return record.replace(y=sites(model, record, seed=seed)["y"])


@pytest.mark.parametrize("delay", [0.023, -0.016])
def test_a_delay_wraps_around_a_periodic_record(delay):
    def wave(t):
        return np.sin(5 * np.pi * t + 1)

    rig = jsi.Rig(terms.Linear(2.0), delay=delay, noise=WHITE)
    record = jsi.Record(u=wave(TIMES), dt=0.01, periodic=True)
    response = sites(rig.response, record)["response"]
    np.testing.assert_allclose(response, 2 * wave(TIMES - delay), atol=1e-6)


def test_a_fit_recovers_parameters_delay_state_and_restoring_force():
    truth = {"k": 50, "k3": 300, "delay": 0.004, "x0_z": 0.1, "offset": 0.02}
    model = jsi.Oscillator(
        terms.Linear(dist.Uniform(5, 500))
        + terms.Viscous(0.8)
        + terms.Cubic(dist.Uniform(0, 1e3)),
        x0=(dist.Normal(0, 0.2), 0),
        delay=dist.Normal(0, 0.005),
        offset=dist.Normal(0, 0.1),
        skip=3,
        noise=WHITE,
    )
    record = experiment(0, handlers.substitute(model, truth))
    fit = jsi.fit(model, record)
    assert fit.attrs["observations"] == len(record) - 3
    for name, value in truth.items():
        draws = fit.posterior[name]
        assert abs(draws.mean() - value) < 4 * draws.std() < 0.2 * value
    labelled = record.replace(input_units="N", output_units="m")
    prediction = jsi.predict(model.restoring_force, fit, labelled)
    first, second, *_ = jsi.plots.restoring_force(prediction).axes
    assert (first.get_ylabel(), second.get_xlabel()) == ("force (N)", "displacement (m)")
    band = prediction.posterior_predictive
    z, v, force = (
        band[n].to_numpy().mean((0, 1))
        for n in ("displacement", "velocity", "restoring_force")
    )
    np.testing.assert_allclose(force, 50 * z + 0.8 * v + 300 * z**3, atol=0.03)


def test_numpyros_own_sampler_takes_a_structure():
    model = jsi.Oscillator(
        terms.Linear(dist.Uniform(5, 500)) + terms.Viscous(0.8),
        noise=noise.AR(1e-3, pacf=0.5),
    )
    record = experiment(0, handlers.substitute(model, {"k": 50.0}), 60)
    kernel = NUTS(model, init_strategy=init_to_value(values={"k": 49.0}))
    sampler = MCMC(kernel, num_warmup=60, num_samples=40, progress_bar=False)
    sampler.run(jax.random.key(0), record)
    assert sampler.get_samples()["k"].mean() == pytest.approx(50, rel=0.02)


def test_records_share_some_parameters_and_keep_others():
    model = jsi.Oscillator(
        terms.Linear(dist.Uniform(5, 500)) + terms.Viscous(dist.Uniform(0, 3)),
        x0=(dist.Normal(0, 0.1), 0),
        noise=WHITE,
    )
    records = [
        experiment(seed, handlers.substitute(model, {"k": 50.0, "c": c}), length)
        for seed, c, length in [(1, 0.5, 100), (2, 1.5, 150)]
    ]
    joint = jsi.Joint(model, separate="c")
    fit = jsi.fit(joint, records)
    assert set(fit.posterior) == {"k", "c@0", "c@1", "x0_z", "x0_z@1"}
    for name, value in {"k": 50, "c@0": 0.5, "c@1": 1.5}.items():
        assert float(fit.posterior[name].mean()) == pytest.approx(value, rel=0.03)
    draws = jsi.predict(joint.member(1), fit, records[1], given=20).posterior_predictive[
        "y"
    ]
    assert np.std(draws.mean(["chain", "draw"]) - records[1].y) < 1.5e-3


def test_a_hierarchy_has_the_evidence_and_the_new_member_of_the_normal_model():
    rig = jsi.Rig(terms.Linear(dist.Normal(1, 2)), noise=noise.White(0.5))
    z = np.linspace(1, 2, 4)
    records = [jsi.Record(u=z, y=k * z, dt=1) for k in (1.0, 2.5, 1.6)]
    joint = jsi.Joint(rig, hierarchical={"k": 0.7})
    fit = jsi.fit(joint, records)
    covariance = np.kron(4 + 0.49 * np.eye(3), np.outer(z, z)) + 0.25 * np.eye(12)
    expected = stats.multivariate_normal(np.tile(z, 3), covariance)
    evidence = expected.logpdf(np.concatenate([record.y for record in records]))
    assert fit.attrs["log_evidence"] == pytest.approx(evidence, abs=0.05)
    new = jsi.predict(joint.member(), fit, jsi.Record(u=z, dt=1)).posterior_predictive[
        "y"
    ]
    variance = float(fit.posterior["k"].var()) + 0.49 + 0.25
    assert float(new[..., 0].var()) == pytest.approx(variance, rel=0.12)


def test_members_of_a_positive_parameter_are_log_normal():
    rig = jsi.Rig(terms.Linear(dist.LogUniform(1, 100)), noise=WHITE)
    joint = jsi.Joint(rig, hierarchical={"k": dist.HalfNormal(0.3)})
    trace = handlers.trace(handlers.seed(joint, 0)).get_trace(
        [jsi.Record(u=TIMES, t=TIMES)] * 2
    )
    assert list(trace) == ["k", "k_spread", "k@0", "y@0", "k@1", "y@1"]
    expected = stats.lognorm(trace["k_spread"]["value"], scale=trace["k"]["value"])
    assert trace["k@1"]["fn"].log_prob(20.0) == pytest.approx(expected.logpdf(20.0))


FORCED = jsi.Record(u=TIMES, y=TIMES, t=TIMES)
PLAIN = jsi.Oscillator(SPRING, noise=WHITE)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: jsi.Oscillator(SPRING, measured="strain", noise=WHITE),
            "measured must be one of",
        ),
        (lambda: jsi.Oscillator(SPRING, noise=0.1), "noise must be like"),
        (lambda: jsi.Oscillator(SPRING, m=0, noise=WHITE), "must be positive"),
        (lambda: jsi.Oscillator(SPRING, x0=0.0, noise=WHITE), "x0 must be"),
        (lambda: PLAIN(FORCED.replace(u=None)), 'excitation="none"'),
        (lambda: PLAIN(FORCED.replace(y=np.ones((200, 2)))), "1 output channel"),
        (lambda: PLAIN([FORCED]), "Joint"),
        (
            lambda: jsi.Structure([1], {(0, 1): SPRING}, [("velocity", 0)], noise=WHITE),
            "no mass 1",
        ),
        (lambda: jsi.Structure([1], {}, "velocity", noise=WHITE), "measured must list"),
        (lambda: jsi.Joint(PLAIN)(FORCED), "list of records"),
        (lambda: sites(jsi.Joint(PLAIN, ["Fc"]), [FORCED]), r"no priors named \['Fc'\]"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize(
    ("model", "given", "expected"),
    [
        (jsi.Rig(SPRING, noise=WHITE), ("mm", "kN"), ("mm", "mm/s", "kN")),
        (jsi.Oscillator(SPRING, noise=WHITE), ("", ""), ("", "", "")),
        (jsi.Oscillator(SPRING, gain=5, noise=WHITE), ("N", "V"), ("", "", "N")),
        (
            jsi.Oscillator(SPRING, measured="acceleration", noise=WHITE),
            ("N", "g"),
            ("", "", "N"),
        ),
        (
            jsi.Harvester(2, 1, 1, 1, 1, noise=WHITE),
            ("m/s^2", "m/s^2"),
            ("m", "m/s", "N"),
        ),
        (
            jsi.Oscillator(SPRING, excitation="base_displacement", noise=WHITE),
            ("mm", "mm"),
            ("mm", "mm/s", "mm/s²"),
        ),
    ],
)
def test_the_restoring_force_has_the_units_that_the_record_implies(
    model, given, expected
):
    record = jsi.Record(TIMES, TIMES, 0.01, input_units=given[0], output_units=given[1])
    assert tuple(model.units(record).values()) == expected
