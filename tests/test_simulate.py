import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import signal
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

import jaxsysid as jsi
from jaxsysid._dynamics.control import Horizon, Resolution, control

REST = (0.0, 0.0)
FORCE = np.random.default_rng(0).normal(0, 10, 200)
RECORD = jsi.Record(u=FORCE, dt=0.01)


def linear(t, x, u, c=0.5, k=50.0):
    return x[1], u - c * x[1] - k * x[0]


def duffing(t, x, u, k3=1e3):
    return x[1], u - 0.05 * x[1] - 50 * x[0] - k3 * x[0] ** 3


def scipy_solution(field, t, u, x0, method="DOP853"):
    solution = solve_ivp(
        lambda s, x: field(s, x, u(s)),
        t[[0, -1]],
        x0,
        method,
        t,
        rtol=1e-10,
        atol=1e-13,
        max_step=np.diff(t).mean() / 4,
    )
    return solution.y


@pytest.mark.parametrize("hold", ["zero", "linear"])
def test_a_square_wave_matches_the_exact_discretisation(hold):
    u = np.sign(np.sin(0.3 * np.arange(200) + 0.1)).astype(int)
    record = jsi.Record(u=u, dt=0.01, hold=hold)
    _, exact, _ = signal.lsim(([1], [1, 0.5, 50]), u, record.t, interp=hold == "linear")
    z, _ = jsi.simulate(linear, record, (0, 0))
    np.testing.assert_allclose(z, exact, atol=1e-11)


def test_smooth_inputs_on_uneven_absolute_times():
    rng = np.random.default_rng(1)
    t = 5 + rng.uniform(0.005, 0.03, 100).cumsum()
    u = rng.normal(size=(100, 2))

    def field(t, x, u):
        return x[1], u[0] * t - 50 * x[0] * (1 + 0.1 * u[1])

    expected = scipy_solution(field, t, CubicSpline(t, u), (0.1, 0.0))
    found = jsi.simulate(field, jsi.Record(u=u, t=t), (0.1, 0.0))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("solver", "order"),
    [(diffrax.Euler(), 1), (diffrax.Heun(), 2), (diffrax.Bosh3(), 3), (None, 5)],
)
def test_convergence_order_without_an_input(solver, order):
    def decay(t, x, u):
        assert u is None
        return -(x**2)

    record = jsi.Record(t=[0, 0.25, 0.5])
    errors = [
        abs(jsi.simulate(decay, record, 1.0, None, solver, n)[-1] - 1 / 1.5)
        for n in (4, 8)
    ]
    assert order - 0.2 < np.log2(errors[0] / errors[1]) < order + 1.5


@pytest.mark.parametrize("solver", [diffrax.Tsit5(), diffrax.Dopri8()])
def test_values_and_gradients_are_those_of_diffeqsolve(solver):
    record = RECORD.replace(hold="linear")
    force = diffrax.LinearInterpolation(jnp.asarray(record.t), jnp.asarray(record.u))

    def ours(k3):
        field = jax.tree_util.Partial(duffing, k3=k3)
        return jsi.simulate(field, record, REST, None, solver, 1)[0][-1]

    def theirs(k3):
        term = diffrax.ODETerm(lambda t, x, _: duffing(t, x, force.evaluate(t), k3))
        steps = diffrax.StepTo(record.t)
        solution = diffrax.diffeqsolve(
            term, solver, 0, record.t[-1], None, REST, stepsize_controller=steps
        )
        return solution.ys[0][0]

    expected = jax.value_and_grad(theirs)(1e3)
    np.testing.assert_allclose(jax.value_and_grad(ours)(1e3), expected, rtol=1e-9)
    np.testing.assert_allclose(jax.jacfwd(ours)(1e3), expected[1], rtol=1e-9)


@pytest.mark.parametrize("scale", [1.0, 1e-9])
def test_an_implicit_solver_takes_a_stiff_system_in_any_units(scale):
    def stiff(t, x, u):
        return -1e6 * (x[0] - x[1]), u - x[0]

    t = np.linspace(0, 2, 21)
    expected = scipy_solution(stiff, t, CubicSpline(t, np.sin(t)), (1.0, 1.0), "Radau")
    record = jsi.Record(u=scale * np.sin(t), t=t)
    found = jsi.simulate(stiff, record, (scale, scale), solver=diffrax.Kvaerno5())
    np.testing.assert_allclose(np.array(found) / scale, expected, atol=1e-5)
    with control(resolution=Resolution(1)):
        found = jsi.simulate(stiff, record, (scale, scale), solver=diffrax.Kvaerno5())
    np.testing.assert_allclose(np.array(found) / scale, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("solver", "order"), [(diffrax.Kvaerno3(), 3), (diffrax.Kvaerno5(), 5)]
)
def test_equal_implicit_steps_have_their_order(solver, order):
    def field(t, x, u):
        return x[1], jnp.cos(2 * t) - 0.1 * x[1] - x[0] - x[0] ** 3 - x[2], x[0] - x[2]

    record, x0 = jsi.Record(t=0.4 * np.arange(20)), (1.0, 0.0, 0.0)
    exact, errors = np.array(jsi.simulate(field, record, x0, substeps=64)), []
    for substeps in (4, 8):
        with control(resolution=Resolution(substeps)):
            found = jsi.simulate(field, record, x0, solver=solver)
        errors.append(np.abs(np.array(found) - exact).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.3)


def test_adaptive_steps_have_both_gradient_modes():
    def final(rate):
        controller = diffrax.PIDController(1e-9, 1e-9)
        record = jsi.Record(t=[0, 1, 2])
        return jsi.simulate(
            lambda t, x, u: -rate * x, record, 1.0, stepsize_controller=controller
        )[-1]

    for derivative in (jax.grad, jax.jacfwd):
        assert derivative(final)(1.0) == pytest.approx(-2 * np.exp(-2), rel=1e-6)


def test_any_pytree_is_a_state():
    def field(t, x, u):
        return {"small": -x["small"], "large": (-2 * x["large"][0],)}

    x0 = {"small": np.arange(6).reshape(2, 3), "large": (np.ones(40),)}
    x = jsi.simulate(field, jsi.Record(t=[0, 0.1, 0.2]), x0)
    np.testing.assert_allclose(x["small"][2], x0["small"] * np.exp(-0.2))
    np.testing.assert_allclose(x["large"][0][:, 7], np.exp([0, -0.2, -0.4]))


def test_a_vector_state_accepts_a_tuple_of_rates():
    x = jsi.simulate(linear, RECORD, jnp.zeros(2))
    np.testing.assert_allclose(x.T, jsi.simulate(linear, RECORD, REST), atol=1e-14)


def test_output_gives_the_acceleration():
    z, v = jsi.simulate(linear, RECORD, REST)
    acceleration = jsi.simulate(linear, RECORD, REST, lambda t, x, u, dx: dx[1])
    np.testing.assert_allclose(acceleration, FORCE - 0.5 * v - 50 * z, atol=1e-12)


def test_a_periodic_record_gives_the_steady_state():
    wave = np.exp(2j * np.pi * np.arange(100) / 100)
    record = jsi.Record(u=wave.real, dt=0.01, periodic=True)
    exact = wave / (50 - (2 * np.pi) ** 2 + 0.5j * 2 * np.pi)
    z, _ = jsi.simulate(linear, record, REST)
    np.testing.assert_allclose(z, exact.real, atol=1e-7)


def test_a_traced_input_can_be_mapped():
    def response(u):
        return jsi.simulate(linear, jsi.Record(u=u, dt=0.01), REST)[0]

    once, twice = jax.jit(jax.vmap(response))(np.stack([FORCE, 2 * FORCE]))
    np.testing.assert_allclose(twice, 2 * once, atol=1e-14)


def test_a_blow_up_leaves_its_batch_mates_alone():
    def response(k3):
        return jsi.simulate(lambda t, x, u: duffing(t, x, u, k3), RECORD, REST)[0]

    failed, sound = jax.vmap(response)(np.array([-1e7, 1e3]))
    assert not np.isfinite(failed[-1])
    np.testing.assert_allclose(sound, response(1e3), atol=1e-14)


@pytest.mark.parametrize("slope", [10.0, 1e2, 1e4])
def test_friction_gradients_from_rest_match_finite_differences(slope):
    @jax.jit
    def energy(level):
        def field(t, x, u):
            return x[1], u - 50 * x[0] - level * jnp.tanh(slope * x[1])

        return jnp.sum(jsi.simulate(field, RECORD, REST, substeps=64)[0] ** 2)

    difference = (energy(0.5 + 1e-6) - energy(0.5 - 1e-6)) / 2e-6
    assert jax.grad(energy)(0.5) == pytest.approx(float(difference), rel=1e-4)


def test_a_horizon_pads_and_changes_nothing_before_it():
    with control(resolution=Resolution(4), horizon=Horizon(10, 50)):
        short, _ = jsi.simulate(linear, RECORD, REST)
    np.testing.assert_allclose(short[:10], jsi.simulate(linear, RECORD, REST)[0][:10])
    assert short.shape == (200,)
    assert np.isnan(short[10:]).all()


@pytest.mark.parametrize(
    ("field", "found"),
    [
        (lambda t, x, u: x[0], "returned scalar"),
        (lambda t, x, u: (x[1], jnp.ones(3)), r"returned \(scalar, \(3,\)\)"),
        (lambda t, x, u: None, "returned None"),
    ],
)
def test_a_field_of_the_wrong_shape_is_named(field, found):
    with pytest.raises(ValueError, match=f"shaped like x0.*{found}"):
        jsi.simulate(field, RECORD, REST)


def test_numpyros_own_samplers_run_a_program_that_can_blow_up():
    def model(records):
        k3 = numpyro.sample("k3", dist.Uniform(-1e6, 1e6))
        for i, record in enumerate(records):
            x0 = (dist.Normal(0, 0.01), 0.0)
            z, _ = jsi.simulate(lambda t, x, u: duffing(t, x, u, k3), record, x0)
            numpyro.sample(f"y{i}", dist.Normal(z, 0.05), obs=record.y)

    record = RECORD[:60].replace(y=jsi.simulate(duffing, RECORD[:60], REST)[0])
    mcmc = MCMC(NUTS(model), num_warmup=20, num_samples=10, progress_bar=False)
    mcmc.run(jax.random.key(0), [record, record])
    draws = mcmc.get_samples()
    assert set(draws) == {"k3", "x0_0", "x0_0@1"}
    unseen = record.replace(y=None)
    predicted = Predictive(model, draws)(jax.random.key(1), [unseen, unseen])["y1"]
    assert predicted.shape == (10, 60)
    assert np.abs(predicted).max() < 1
