"""Who runs on which problems, and with which settings."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Entry:
    """One row of a study.

    Attributes:
        driver: `module` or `module:function` in this package.
        python: The environment that it needs: "own", "peers", "stan" or "uqpy".
        settings: Passed to the driver.
        repeat: Whether to run again for the warm time. Otherwise the warm time is the
            cold one less the driver's preparation, where such a peer does its compiling.
        slow: Whether it takes so long that one seed must do.
        variant: Whether it is a second setting, for the easy problems only.
        scales: Whether its evidence error falls as one over the root of its simulations.
        cores: How many it may use; by default, all.
    """

    driver: str
    python: str = "own"
    settings: dict = field(default_factory=dict)
    repeat: bool = False
    slow: bool = False
    variant: bool = False
    scales: bool = False
    cores: int | None = None


def in_jax(driver, scales=False, variant=False, **settings):
    return Entry(driver, "own", settings, repeat=True, scales=scales, variant=variant)


def cheaper(driver, scales=False, **settings):
    return Entry(driver, "peers", settings, variant=True, scales=scales)


EVIDENCE = {
    "jaxsysid": in_jax("with_jaxsysid"),
    "jaxsysid, light": in_jax("with_jaxsysid", variant=True, draws=100),
    "blackjax SMC": in_jax("with_blackjax:tempered", scales=True),
    "blackjax SMC, light": in_jax(
        "with_blackjax:tempered", scales=True, variant=True, particles=1024, moves=20
    ),
    "blackjax nested": in_jax("with_blackjax:nested", scales=True),
    "blackjax nested, light": in_jax(
        "with_blackjax:nested", scales=True, variant=True, steps_per_parameter=2
    ),
    "dynesty": Entry("with_dynesty", "peers", scales=True),
    "dynesty, light": cheaper("with_dynesty", scales=True, nlive=125),
    "nautilus": Entry("with_nautilus", "peers", slow=True),
    "nautilus, light": cheaper("with_nautilus", n_live=200, n_eff=500, n_networks=0),
    "nautilus, frugal": cheaper("with_nautilus", n_live=200, n_eff=500, n_networks=2),
    "pocoMC": Entry("with_pocomc", "peers", slow=True),
    "pocoMC, light": cheaper(
        "with_pocomc",
        n_effective=256,
        n_active=128,
        n_total=512,
        n_evidence=2048,
        flow="maf3",
    ),
    "UQpy": Entry("with_uqpy", "uqpy", scales=True),
}
NUTS = {
    "jaxsysid": in_jax("with_jaxsysid:nuts", started=False),
    "jaxsysid, the peers' start": in_jax("with_jaxsysid:nuts", started=True),
    "CmdStan, adaptive": Entry("with_cmdstan", "stan", {"substeps": 0}),
    "CmdStan, written-out RK4": Entry("with_cmdstan", "stan", {"substeps": 2}),
    "numpyro, fixed step": in_jax("with_numpyro", substeps=1, forward=True),
    "numpyro, adaptive": in_jax("with_numpyro", substeps=0, forward=True),
}
ABC = {
    "jaxsysid ABCSMC": in_jax("with_jaxsysid:abc", nested=False),
    "jaxsysid ABCNS": in_jax("with_jaxsysid:abc", nested=True),
    "pyABC": Entry("with_pyabc", "peers"),
}
YARDSTICK = {
    "jaxsysid": Entry("kernels", slow=True, cores=1),
    "C": Entry("kernels:in_c", slow=True, cores=1),
}
CORES = {
    "jaxsysid, one core": Entry("kernels", slow=True, cores=1),
    "jaxsysid, two cores": Entry("kernels", slow=True, cores=2),
}
# These run in this order, on one cache folder that starts empty.
CACHE = {
    "jaxsysid, first process": Entry("compilations", slow=True, repeat=True),
    "jaxsysid, second process": Entry("compilations", slow=True),
}

STUDIES = {
    "evidence": (["duffing", "linear", "cubic_quintic"], EVIDENCE),
    "nuts": (["lynx_hare"], NUTS),
    "abc": (["example_3"], ABC),
    "yardstick": (["one_step", "four_steps"], YARDSTICK),
    "cores": (["one_step", "four_steps", "short_fit", "long_fit"], CORES),
    "cache": (["script", "demo"], CACHE),
}
HARD = ["cubic_quintic"]
