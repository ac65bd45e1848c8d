"""The winning structure as Python."""

from typing import Any

from ..._models.noise.independent import DEFAULT_DOF
from .account import Account


class _Code(str):
    """Text that stands for itself in a listing."""

    def __repr__(self) -> str:
        return str(self)


def _call(function: str, arguments: dict[str, Any]) -> _Code:
    return _Code(f"{function}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})")


def listing(account: Account) -> str:
    """Python that takes the fitted stretch of `record` and builds `model`."""
    priors = {name: _Code(f"dist.{text}") for name, text in account.priors().items()}

    def term(kind: type, **arguments: Any) -> _Code:
        return _call(f"terms.{kind.__name__}", arguments)

    arguments = account.space.assemble(account.winner.parts, priors, term)
    for side in arguments.keys() & {"terms", "grounded"}:
        arguments[side] = _Code("\n    + ".join(arguments[side]))
    if account.winner.row[-1] < 0:
        arguments["gain"] = -1.0
    noise: dict[str, Any] = {"sigma": priors["sigma"]}
    if account.noise.order:
        noise["order"] = account.noise.order
    if account.noise.heavy:
        noise["dof"] = _Code(f"dist.LogUniform({DEFAULT_DOF.low}, {DEFAULT_DOF.high})")
    arguments["noise"] = _call(f"noise.{type(account.model.noise).__name__}", noise)
    start, stop, stride = account.stretch
    rows = f"{start}:{stop}" + (f":{stride}" if stride > 1 else "")
    record = account.found.record
    changes = "u=None" if record.u is None else f"hold={record.hold!r}"
    lines = "".join(f"    {key}={value!r},\n" for key, value in arguments.items())
    return (
        f"record = record[{rows}].replace({changes})\n\n"
        f"# {account.equation()}\nmodel = jsi.Oscillator(\n{lines})\n"
    )
