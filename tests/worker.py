"""A user's script, for the tests that kill it or run it as several processes.

python worker.py FOLDER [PORT PROCESS_ID] with DIE_AT=n to be killed in the nth step.
"""

import os
import signal
import sys
from pathlib import Path

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

import jaxsysid as jsi
from jaxsysid._driver import checkpoint

rng = np.random.default_rng(0)
RECORD = jsi.Record(
    u=np.ones(40), y=1 - np.exp(-0.1 * np.arange(40)) + rng.normal(0, 0.01, 40), dt=0.1
)


def model(record):
    rate = numpyro.sample("rate", dist.LogUniform(0.01, 100))
    sigma = numpyro.sample("sigma", dist.LogUniform(1e-4, 1))
    x = jsi.simulate(lambda t, x, u: rate * (u - x), record, 0.0)
    numpyro.sample("y", dist.Normal(x, sigma), obs=record.y)


def die_at(step):
    """Be killed at the worst moment: a writer dies with its new file half written."""
    save = checkpoint.Checkpoint.save

    def fatal_save(self, snapshot, now=False):
        if snapshot.steps == step:
            if not jax.process_index():
                self.path.with_name(self.path.name + ".partial").write_bytes(b"PK")
            os.kill(os.getpid(), signal.SIGKILL)
        save(self, snapshot, now=True)

    checkpoint.Checkpoint.save = fatal_save


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if sys.argv[2:]:
        address = f"127.0.0.1:{sys.argv[2]}"
        jax.distributed.initialize(
            address,
            2,
            int(sys.argv[3]),
            coordinator_bind_address=address,
            heartbeat_timeout_seconds=20,
        )
    die_at(int(os.environ.get("DIE_AT", -1)))
    fit = jsi.fit(model, RECORD, checkpoint=folder / "run.npz")
    fit.attrs["devices"] = jax.device_count()
    fit.to_netcdf(folder / f"fit{jax.process_index()}.nc")
