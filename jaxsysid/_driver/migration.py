"""What format 1 stored, in the terms of the present one."""

import json

import xarray as xr

from .._records.record import Record
from .layout import suffix

# The only cause for which format 1 set `misfit`.
MISFIT = "parts of the record call for different parameters"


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
