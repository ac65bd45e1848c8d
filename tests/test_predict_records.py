"""`predict` on a model or a record that is not quite the fitted one."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from numpyro import handlers

import jaxsysid as jsi
from jaxsysid import noise, terms

U, NOISE = np.random.default_rng(0).normal(size=(2, 200))
CUBIC = jsi.Record(
    U, 2 * U + U**3 + 0.1 * NOISE, dt=0.1, input_units="N", output_units="m"
)


def polynomial(*powers):
    def model(record):
        forces = (
            numpyro.sample(f"k{n}", dist.Normal(0, 5)) * record.u**n for n in powers
        )
        numpyro.sample("y", dist.Normal(sum(forces), 0.1), obs=record.y)

    return model


def mean(tree, name="y"):
    return tree.posterior_predictive[name].mean(("chain", "draw")).to_numpy()


@pytest.fixture(scope="module")
def cubic():
    return jsi.fit(polynomial(1, 3), CUBIC)


def test_a_model_that_lacks_a_part_is_refused_unless_that_is_meant(cubic):
    with pytest.raises(ValueError, match=r"draws of \['k3'\], which this model does not"):
        jsi.predict(polynomial(1), cubic, CUBIC)
    linear = jsi.predict(polynomial(1), cubic, CUBIC, ignore=["k3"])
    np.testing.assert_allclose(mean(linear), 2 * U, atol=0.08)


def test_an_input_in_other_units_is_converted(cubic):
    record = CUBIC.replace(u=U / 1000, input_units="kN", output_units="meter")
    found = jsi.predict(polynomial(1, 3), cubic, record)
    np.testing.assert_allclose(mean(found), 2 * U + U**3, atol=0.15)


@pytest.mark.parametrize("units", [{"input_units": "V"}, {"output_units": "mm"}])
def test_other_units_are_refused(cubic, units):
    other = CUBIC.replace(**units)
    for call in (jsi.predict, jsi.update):
        with pytest.raises(ValueError, match="but the fit was in"):
            call(polynomial(1, 3), cubic, other)
    with pytest.raises(ValueError, match="units differ"):
        jsi.fit(jsi.Joint(polynomial(1, 3)), [CUBIC, other])


def test_a_fit_that_has_not_converged_warns_again(cubic):
    failed = cubic.copy()
    failed.attrs = cubic.attrs | {"converged": 0, "failure": "it ran out"}
    with pytest.warns(jsi.ConvergenceWarning, match="it ran out"):
        jsi.predict(polynomial(1, 3), failed, CUBIC)


def measured(model, record):
    trace = handlers.trace(handlers.seed(model, 0)).get_trace(record)
    return record.replace(y=trace["y"]["value"])


def wearing(k, wear):
    def force(z, v, used, k, wear):
        return k * z / (1 + wear * used), abs(v)

    softening = terms.Custom(force, states={"used": 0.0}, k=k, wear=wear)
    return jsi.Rig(softening, noise=noise.White(0.01))


WORN = measured(wearing(2.0, 0.05), jsi.Record(u=np.sin(0.2 * np.arange(400)), dt=1.0))
SPECIMEN = wearing(dist.Uniform(0, 5), dist.Uniform(0, 1))


@pytest.fixture(scope="module")
def worn(tmp_path_factory):
    path = tmp_path_factory.mktemp("fit") / "fit.nc"
    jsi.fit(SPECIMEN, WORN[:300]).to_netcdf(path)
    return xr.load_datatree(path)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (slice(300, None), {}),
        (slice(250, 350), {"given": 10}),
        (slice(90, 190), {"ahead": 1}),
    ],
)
def test_hidden_states_carry_on_from_the_fit(worn, rows, options):
    found = jsi.predict(SPECIMEN, worn, WORN[rows], **options)
    assert np.std(mean(found) - WORN.y[rows]) < 0.012
    np.testing.assert_array_equal(found.constant_data["t"], WORN.t[rows])


def test_a_restart_is_never_silent(worn):
    with pytest.warns(UserWarning, match="does not go on from it"):
        warned = jsi.predict(SPECIMEN, worn, WORN[320:])
    meant = jsi.predict(SPECIMEN, worn, WORN[320:], restart=True)
    np.testing.assert_array_equal(mean(meant), mean(warned))
    assert np.abs(mean(meant)).max() > 1.5


def shaken(k, scatter, x0=(0.3, 0.0)):
    spring = terms.Linear(k) + terms.Viscous(0.1)
    return jsi.Oscillator(spring, excitation="base_displacement", x0=x0, noise=scatter)


SHAKING = jsi.Record(u=0.1 * np.cos(0.37 * np.arange(200)) + 0.01 * U, dt=0.05)


def test_what_the_program_derives_is_of_the_new_stretch_alone():
    whole = measured(shaken(20.0, noise.White(0.002)), SHAKING)
    structure = shaken(dist.Uniform(5, 50), noise.White(0.002), (dist.Normal(), 0.0))

    def model(record):
        with handlers.trace() as sites:
            structure.response(record)
        numpyro.deterministic("lowest", sites["response"]["value"].min())

    new = whole[150:160]
    found = jsi.predict(model, jsi.fit(model, whole[:150]), new.replace(y=None))
    np.testing.assert_allclose(mean(found), new.y, atol=0.008)
    assert mean(found, "lowest") == pytest.approx(new.y.min(), abs=0.008)


@pytest.mark.parametrize(
    "scatter", [noise.Process(0.002, 0.3), noise.AR(0.002, pacf=0.9995)]
)
@pytest.mark.slow
def test_a_filter_carries_on_too(scatter):
    whole = measured(shaken(20.0, scatter), SHAKING)
    model = shaken(dist.Uniform(5, 50), scatter)
    fit = jsi.fit(model, whole[:150])
    first = jsi.predict(model, fit, whole[150:]).posterior_predictive["y"][..., 0]
    expected = jsi.predict(model, fit, whole, ahead=1).posterior_predictive["y"][..., 150]
    assert first.std().item() == pytest.approx(expected.std().item(), rel=0.1)
    assert abs(first.mean() - expected.mean()) < 0.15 * expected.std()


def test_each_member_carries_on_from_its_own_record():
    other = measured(wearing(3.0, 0.05), WORN.replace(u=2 * WORN.u, y=None))
    joint = jsi.Joint(SPECIMEN, separate="k")
    fit = jsi.fit(joint, [WORN[:300], other[:300]])
    found = jsi.predict(joint.member(1), fit, other[300:])
    assert np.std(mean(found) - other.y[300:]) < 0.012


def test_states_that_cannot_be_carried_are_refused():
    @jax.jit
    def level(record, k):
        return jsi.simulate(lambda t, x, u: u - k * x, record, 0.0)

    def model(record):
        x = level(record, numpyro.sample("k", dist.Uniform(0, 5)))
        numpyro.sample("y", dist.Normal(x, 0.1), obs=record.y)

    whole = CUBIC.replace(y=level(CUBIC, 1.0) + 0.1 * NOISE)
    with pytest.raises(ValueError, match="restart=True"):
        jsi.predict(model, jsi.fit(model, whole[:100]), whole[100:])
