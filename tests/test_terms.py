import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from scipy.integrate import solve_ivp

import jaxsysid as jsi
from jaxsysid import noise, terms

Z, V = np.random.default_rng(0).normal(size=(2, 50))
TIMES = np.linspace(0, 2.25, 901)
CYCLES = jsi.Record(u=np.sin(2 * np.pi * TIMES), t=TIMES)


def force_along(term, record=CYCLES):
    rig = jsi.Rig(term, noise=noise.White(1.0))
    sites = handlers.trace(handlers.seed(rig.restoring_force, 0)).get_trace(record)
    return np.asarray(sites["restoring_force"]["value"])


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (terms.Linear(2) + terms.Cubic(3) + terms.Viscous(4), 2 * Z + 3 * Z**3 + 4 * V),
        (terms.Polynomial(k0=1, k2=2, k5=3), 1 + 2 * Z**2 + 3 * Z**5),
        (terms.Bilinear(2, 0.3), np.where(Z > 0.3, 2 * (Z - 0.3), 0)),
        (terms.Clearance(2, 0.5), np.where(abs(Z) > 0.5, 2 * Z - np.sign(Z), 0)),
        (terms.QuadraticDamping(2), 2 * V**2 * np.sign(V)),
        (terms.AmplitudeDamping(2), 2 * Z**2 * V),
        (terms.Coulomb(2, 1e9), 2 * np.sign(V)),
        (
            terms.DirectionalFriction(2, 3, 1e9, 4, 5),
            np.where(V > 0, 2 + 4 * V, 5 * V - 3),
        ),
        (terms.Stribeck(2, 3, 0.5, 1e9), np.sign(V) * (2 + np.exp(-4 * V**2))),
        (terms.Custom(lambda z, v, g: g * jnp.sin(z), g=2), 2 * np.sin(Z)),
    ],
)
def test_memoryless_terms_follow_their_equations(term, expected):
    np.testing.assert_allclose(term.law().evaluate(Z, V, {})[0], expected, atol=1e-12)


def test_dahl_loads_exponentially():
    travel = CYCLES.u[:100]
    expected = 2 * (1 - np.exp(-6 * travel / 2))
    np.testing.assert_allclose(force_along(terms.Dahl(2, 6))[:100], expected, atol=1e-6)


def test_lugre_slides_on_the_stribeck_curve():
    steady = jsi.Record(u=0.4 * TIMES, t=TIMES)
    force = force_along(terms.LuGre(2, 3, 0.5, 200, 1.5), steady)
    assert force[0] == pytest.approx(1.5 * 0.4)
    assert force[-1] == pytest.approx(2 + np.exp(-0.64))


@pytest.mark.parametrize("nu", [1, 2, 1.5])
def test_bouc_wen_matches_scipy(nu):
    def rate(t, h):
        v = 2 * np.pi * np.cos(2 * np.pi * t)
        return 3 * v - 2 * abs(v) * np.sign(h) * abs(h) ** nu + 0.5 * v * abs(h) ** nu

    expected = solve_ivp(rate, (0, 2.25), [0.2], t_eval=TIMES, rtol=1e-10, atol=1e-12).y[
        0
    ]
    found = force_along(terms.BoucWen(3, 2, -0.5, nu, x0=0.2))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_iwan_follows_its_backbone_and_masings_rule():
    def backbone(z):
        return 3 * z - (3 * z) ** 2 / (4 * 2)

    force, z = force_along(terms.Iwan(3, 2, sliders=12)), CYCLES.u
    np.testing.assert_allclose(force[:101], backbone(z[:101]), atol=0.03)
    unloading = force[100] - 2 * backbone((1 - z[100:301]) / 2)
    np.testing.assert_allclose(force[100:301], unloading, atol=0.06)
    assert force_along(terms.Iwan(30, 2))[100] == pytest.approx(2, rel=1e-3)


def test_a_custom_term_may_have_states():
    maxwell = terms.Custom(lambda z, v, f, k: (f, k * v - f), states={"f": 0.0}, k=2)
    steady = jsi.Record(u=TIMES, t=TIMES)
    np.testing.assert_allclose(
        force_along(maxwell, steady), 2 - 2 * np.exp(-TIMES), atol=1e-9
    )


def test_a_network_is_zero_at_rest_and_of_the_stated_size():
    def force(seed, z):
        law = handlers.seed(terms.Neural(5.0, 1e-3, 1e-2).law, seed)()
        return law.evaluate(z, 0.0, {})[0]

    forces = jax.vmap(force, (0, None))(
        jax.random.split(jax.random.key(0), 200), np.array([0, 2e-3])
    )
    np.testing.assert_allclose(forces[:, 0], 0, atol=1e-12)
    assert 2.5 < forces[:, 1].std() < 10


@pytest.mark.parametrize(
    "build",
    [
        lambda p: terms.Coulomb(0.1 * p, 100.0) + terms.QuadraticDamping(p),
        lambda p: terms.Clearance(p, 0.01 * p) + terms.Bilinear(p),
        lambda p: terms.BoucWen(p, 1.0, 0.5, nu=0.7 * p),
        lambda p: terms.Dahl(p, 5.0) + terms.LuGre(p, 2.0, 0.1, 5.0, 0.1),
        lambda p: terms.Iwan(20.0, 0.2 * p, sliders=2),
    ],
)
def test_gradients_from_rest_match_finite_differences(build):
    record = jsi.Record(u=np.r_[np.zeros(5), np.ones(40)], dt=0.02, hold="zero")

    @jax.jit
    @jax.value_and_grad
    def energy(p):
        model = jsi.Oscillator(build(p) + terms.Linear(10), noise=noise.White(1.0))
        sites = handlers.trace(handlers.seed(model.response, 0)).get_trace(record)
        return (sites["response"]["value"] ** 2).sum()

    difference = (energy(1 + 1e-6)[0] - energy(1 - 1e-6)[0]) / 2e-6
    np.testing.assert_allclose(energy(1.0)[1], difference, rtol=1e-4)


def test_priors_become_sites_and_labels_tell_them_apart():
    prior = dist.Uniform(1, 2)
    force = (
        terms.Linear(prior) + terms.Linear(prior, label="stop") + terms.Coulomb(prior, 9)
    )
    assert list(handlers.trace(handlers.seed(force.law, 0)).get_trace()) == [
        "k",
        "k_stop",
        "Fc",
    ]
    with pytest.raises(ValueError, match=r"\['k'\] are used twice"):
        jsi.Oscillator(force + terms.Linear(prior), noise=noise.White(1.0))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: terms.Linear((1, 10)),
            "k of Linear must be a number or a numpyro prior",
        ),
        (lambda: terms.Linear(np.nan), "must be finite"),
        (lambda: terms.Linear(dist.Normal(np.zeros(2))), "must be a scalar"),
        (lambda: terms.Dahl(0, 1), "Fd of Dahl must be positive"),
        (lambda: terms.Iwan(1, 1, sliders=0), "sliders"),
        (lambda: terms.Polynomial(cubic=1), "named by their power"),
        (lambda: terms.Custom(lambda z: z, a=1), r"function of \(z, v, a\)"),
        (lambda: terms.Linear(1) + 2, "Expected force terms"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
