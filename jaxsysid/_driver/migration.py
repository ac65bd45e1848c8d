"""What format 1 stored, in the terms of the present one."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from .._methods.auto.policy import POLICY
from .._methods.auto.search import along_record
from .._records.record import Record
from .._target.target import Target
from .layout import suffix
from .storage import decode, encode

# The only cause for which format 1 set `misfit`.
MISFIT = "parts of the record call for different parameters"

# Format 1 stored values under the names of their classes.
_TAGS = {
    "Bend": "transport map",
    "Chains": "chains",
    "Choice": "choice",
    "Climb": "climb",
    "Cloud": "particles",
    "Descent": "abc descent",
    "Heap": "abc heap",
    "Heaps": "abc heaps",
    "Ladder": "abc ladder",
    "Mixture": "mixture",
    "Nest": "nest",
    "Outcome": "outcome",
    "Particles": "abc particles",
    "Peak": "noise peak",
    "Pilots": "pilots",
    "Population": "abc population",
    "Resolution": "resolution",
    "Standing": "abc standing",
    "Tuning": "tuning",
    "Walkers": "jump chains",
}
_FIELDS = {"bend": "transport", "drift": "pcn", "scouted": "piloted"}
# Its settings of `fit` by default, and of the posteriors of `identify`.
_DEFAULTS = re.compile(
    r"method=(TMCMC, particles=None, populations=4, anneal=auto, ess=0.4, draws=500"
    r"|Onwards.*)(?P<seed>, seed=\d+)"
)


def identity(stored: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A call that left the method to its default is still the same call."""
    default, settings = _DEFAULTS.fullmatch(stored["settings"]), own["settings"]
    same = default and re.fullmatch(
        f"method=Auto, draws=500.*{default['seed']}", settings
    )
    return stored | {"settings": settings} if same else stored


def snapshot(item: Any, arrays: dict[str, np.ndarray], targets: Sequence[Target]) -> Any:
    """The encoded state of a checkpoint. Any new arrays join `arrays`."""
    if isinstance(item, list):
        return [snapshot(value, arrays, targets) for value in item]
    if not isinstance(item, dict) or "class" not in item:
        return item
    kind, fields = item["class"], item["fields"]
    if kind in ("Search", "Nearby"):
        return encode(_search(fields, arrays, targets[0]), arrays)
    targets = targets[len(fields["done"]) :] if kind == "Pilots" else targets
    renamed = {_FIELDS.get(n, n): snapshot(x, arrays, targets) for n, x in fields.items()}
    return {"tag": _TAGS[kind], "fields": renamed}


def _search(fields: dict[str, Any], arrays: dict[str, np.ndarray], target: Target) -> Any:
    """Populations may have lost a mode, so a search starts that climbs from them too."""
    run = fields["current"]["fields"] if "current" in fields else fields
    clouds = [run["cloud"]["fields"] if "cloud" in run else run]
    clouds += [finisher["fields"] for finisher in fields.get("finishers", ())]
    theta = [decode(x["theta"], arrays)[..., : POLICY.beam, :] for x in clouds]
    reserve = np.concatenate([x.reshape(-1, target.dimension) for x in theta])
    resolution = decode(snapshot(run["resolution"], arrays, ()), arrays)
    return along_record(target, resolution).replace(reserve=reserve)


def records_of(fit: xr.DataTree) -> list[Record]:
    """Format 1 kept what each simulation was given, and the samples that were scored.

    For most programs those are the arguments, which their digest can confirm.
    """
    if "constant_data" not in fit.children:
        return []
    signals = fit["constant_data"].to_dataset()
    data = (
        fit["observed_data"].data_vars.values() if "observed_data" in fit.children else []
    )
    outputs, records = [site.to_numpy() for site in data], []
    for index, width in enumerate(json.loads(fit.attrs["output_channels"])):
        if "t" + suffix(index) not in signals:
            return []
        t, u = (signals.get(name + suffix(index)) for name in "tu")
        channels = json.loads(signals.attrs["channels" + suffix(index)])
        # A structure on a moving base adds the input's rates as further channels.
        inputs = [pair for pair in channels["inputs"] if not pair[0].endswith(" rate")]
        record = Record(
            t=t,
            u=None if u is None else u.to_numpy().reshape(len(u), -1)[:, : len(inputs)],
        )
        record = record.replace(**_labels("input", inputs))
        y = outputs[index] if index < len(outputs) else None
        if (
            y is not None
            and y.shape[:1] == (len(record),)
            and y.size == width * len(record)
        ):
            record = record.replace(y=y, **_labels("output", channels["outputs"]))
        records.append(record)
    return records


def _labels(side: str, pairs: list[list[str]]) -> dict[str, list[str]]:
    names, units = ([pair[part] for pair in pairs] for part in (0, 1))
    return {f"{side}_names": names, f"{side}_units": units}
