"""How arrays are laid out in the groups of a result, as arviz and netCDF take them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .._records.record import Record

FORMAT_VERSION = 2
DRAWS = ("chain", "draw")
_LABELS = ("input_names", "output_names", "input_units", "output_units")


def stored_name(site: str) -> str:
    """A site's name in a result: netCDF reserves the slash of numpyro's scopes."""
    return site.replace("/", ".")


def entry_name(site: str, index: tuple[int, ...]) -> str:
    """The name of one entry of a site, as arviz writes it: `w[0, 1]`."""
    return site + (str(list(index)) if index else "")


def check_names(sites: Iterable[str]) -> None:
    """Refuse, before a run, sites that its result could not hold apart."""
    seen: dict[str, str] = {}
    for site in sites:
        if not isinstance(site, str) or stored_name(site) in ("", ".", ".."):
            raise ValueError(f"A site's name must be some text, not {site!r}.")
        if site in DRAWS:
            raise ValueError(
                f"arviz keeps the name {site!r} for the draws of a result, so no site "
                f"can have it. Rename the site, as in {site + '_'!r}."
            )
        if (twin := seen.setdefault(stored_name(site), site)) != site:
            raise ValueError(
                f"The sites {twin!r} and {site!r} would share a name in the result, "
                "where a slash becomes a dot. Rename one."
            )


def dimension(name: str, taken: Collection[str]) -> str:
    """The name for one of our own dimensions, which gives way to any site's."""
    return dimension(name + "_", taken) if name in taken else name


def group(arrays: Mapping[str, Any], leading: Sequence[str] = ()) -> xr.Dataset:
    """A group whose arrays share the `leading` dimensions, and then have their own."""
    names = list(map(stored_name, arrays))
    leading, variables = [dimension(name, names) for name in leading], {}
    for name, array in zip(names, arrays.values(), strict=True):
        axes = range(np.ndim(array) - len(leading))
        own = [dimension(f"{name}_dim_{axis}", names) for axis in axes]
        variables[name] = ((*leading, *own), array)
    found = xr.Dataset(variables)
    return found.assign_coords({dim: np.arange(n) for dim, n in found.sizes.items()})


def draws_group(arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
    return group(arrays, DRAWS)


def labelled_group(
    arrays: Mapping[str, np.ndarray], name: str, labels: Sequence[str]
) -> xr.Dataset:
    """A group whose arrays lead with one dimension of `labels`."""
    found = group(arrays, [name])
    name = dimension(name, list(map(stored_name, arrays)))
    return found.assign_coords({name: list(labels)}) if arrays else found


def scored_group(
    arrays: Mapping[str, np.ndarray],
    scored: Mapping[str, np.ndarray],
    leading: Sequence[str] = (),
) -> xr.Dataset:
    """As `group`, without the samples that `scored` leaves out.

    arviz pairs the data with their log likelihood and their replicas by coordinate, and
    takes no gaps. So a site with gaps is flattened, and keeps its positions as those.
    """
    found, names = group(arrays, leading), list(map(stored_name, arrays))
    for name, (site, array) in zip(names, arrays.items(), strict=True):
        mask = scored.get(site, np.array(True))
        if mask.all() or mask.shape != array.shape[len(leading) :]:
            continue
        own = found[name].dims[len(leading) :]
        dim = own[0] if len(own) == 1 else dimension(f"{name}_term", names)
        kept = xr.DataArray(
            array[..., mask],
            dims=(*leading, dim),
            coords={dim: np.flatnonzero(mask)},
            attrs={"whole_shape": json.dumps(mask.shape)},
        )
        found = found.drop_vars([name, *own]).assign({name: kept})
    return found[names]


def inputs_group(records: Sequence[Record]) -> xr.Dataset:
    """The times and inputs of each simulation: `t`, `u`, then `t@1`, `u@1` and so on."""
    labels = {}
    for index, record in enumerate(records):
        inputs = zip(record.input_names, record.input_units, strict=True)
        outputs = zip(record.output_names, record.output_units, strict=True)
        channels = {"inputs": list(inputs), "outputs": list(outputs)}
        labels["channels" + suffix(index)] = json.dumps(channels)
    return _signals(records, "tu").assign_attrs(labels)


def records_group(records: Sequence[Record]) -> xr.Dataset:
    """Whole records, named likewise."""
    settings = [
        {name: getattr(record, name) for name in ("dt", "hold", "periodic", *_LABELS)}
        for record in records
    ]
    return _signals(records, "tuy").assign_attrs(settings=json.dumps(settings))


def suffix(index: int) -> str:
    return f"@{index}" if index else ""


def _signals(records: Sequence[Record], names: str) -> xr.Dataset:
    return group(
        {
            name + suffix(index): getattr(record, name)
            for index, record in enumerate(records)
            for name in names
            if isinstance(getattr(record, name), np.ndarray)
        }
    )
