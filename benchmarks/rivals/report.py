"""The tables, and the ratios beside their targets, from stored runs."""

import numpy as np
import pandas as pd

from .studies import EVIDENCE

# Far looser than what jaxsysid is tested to, so that no peer is ruled out by its scatter.
RIGHT = {"evidence error": 0.5, "mean error": 0.35, "sd error": 0.25}
GOAL = 0.05
OURS = "jaxsysid"


def summary(runs):
    """Medians over the runs, the r.m.s. evidence error and the worst other errors."""
    frame = pd.DataFrame(runs)
    row = frame.select_dtypes("number").median().to_dict()
    if errors := [name for name in RIGHT if name in frame]:
        done = frame[frame["cores"].notna()][errors].abs()
        right = (done < pd.Series(RIGHT)[errors]).all(axis=1)
        row |= done.max().to_dict()
        row |= {
            "right": f"{right.sum()}/{len(frame)}",
            "solved": 2 * right.sum() > len(frame),
        }
        if "evidence error" in done:
            row["evidence error"] = np.sqrt(np.mean(done["evidence error"] ** 2))
    return {"solved": False} | row


def table_of(runs):
    return pd.DataFrame.from_dict(
        {n: summary(r) for n, r in runs.items()}, orient="index"
    )


def against_best(what, table, column, target, larger_wins=False):
    """How many times better jaxsysid is than the best peer that is right."""
    values = table.loc[table["solved"], column].dropna()
    peers = values[~values.index.str.startswith(OURS)]
    if OURS not in values or peers.empty:
        lacking = "a peer" if OURS in values else OURS
        return f"{what}: no ratio, for want of a right answer from {lacking}"
    best = peers.idxmax() if larger_wins else peers.idxmin()
    ratio = (values[OURS] / peers[best]) ** (1 if larger_wins else -1)
    errors = table.get("evidence error")
    note = "" if errors is None else f"; errors {errors[OURS]:.3f} and {errors[best]:.3f}"
    return verdict(f"{what}, against {best}", ratio, target, ratio >= target) + note


def verdict(what, ratio, target, met):
    if np.isnan(ratio):
        return f"{what}: not measured"
    return f"{what}: {ratio:.2f}x (target {target}x, {'met' if met else 'MISSED'})"


def evidence(table):
    # A few runs measure an error poorly, so a sampler's own error bar is preferred.
    error = table["log_evidence_se"].fillna(table["evidence error"])
    reached = table["evidence error"] <= GOAL
    scales = np.array([EVIDENCE[name].scales for name in table.index])
    scaled = table["solved"] & (error > GOAL) & scales
    cost = table["simulations"].where(reached & table["solved"])
    table["to 0.05"] = cost.mask(scaled, table["simulations"] * (error / GOAL) ** 2)
    table["scaled"] = np.where(scaled, "(error/0.05)^2", "")
    for which, rows in (("", table), (", among those within 0.05", table[reached])):
        yield against_best(f"Cold{which}", rows, "cold", 2)
        yield against_best(f"Warm{which}", rows, "warm", 10)
    yield against_best("Simulations to an error of 0.05", table, "to 0.05", 2)


def nuts(table):
    table["ESS a second"] = table["ess"] / table["warm"]
    yield against_best("ESS a second", table, "ESS a second", 3, larger_wins=True)


def yardstick(table):
    ratio = table["seconds"].get(OURS, np.nan) / table["seconds"].get("C", np.nan)
    yield verdict("Time over that of C", ratio, 2, ratio <= 2)


def cores(table):
    one, two = (
        table["seconds"].get(f"{OURS}, {n}", np.nan) for n in ("one core", "two cores")
    )
    yield verdict("Two cores against one", one / two, 1.7, one / two >= 1.7)


def each_run(runs):
    """The cache study's rows: a process's first run, then its second on new data."""
    for name, rows in runs.items():
        for row, suffix in zip(rows, ("", ", new data"), strict=False):
            yield name + suffix, [row | ({"warm": np.nan} if "cold" in row else {})]


SHOWN = {
    "evidence": (evidence, ["right", *RIGHT, "simulations", "to 0.05", "scaled"]),
    "nuts": (nuts, ["right", "mean error", "sd error", "ess", "ESS a second"]),
    "abc": (None, ["tolerance", "ess", "simulations"]),
    "yardstick": (yardstick, ["seconds"]),
    "cores": (cores, ["seconds"]),
    "cache": (None, ["compiled", "from disk"]),
}


def report(study, case, runs):
    ratios, columns = SHOWN[study]
    if columns != ["seconds"]:
        columns = [*columns, "import", "cold", "warm"]
    table = table_of(dict(each_run(runs)) if study == "cache" else runs)
    table = table.reindex(columns=table.columns.union([*columns, "log_evidence_se"]))
    lines = list(ratios(table)) if ratios else []
    versions = {}
    for name, rows in runs.items():
        lines += sorted({f"{name}: {row['failure']}" for row in rows if "failure" in row})
        versions |= {n: v for row in rows for n, v in row.get("versions", {}).items()}
        if study == "abc" and "mean" in (row := rows[0]):
            moments = (
                f"{n} {m:.4g} ({row['sd'][n]:.2g})" for n, m in row["mean"].items()
            )
            lines.append(f"{name}, mean (sd): {', '.join(moments)}")
    text = table[[*columns, "cores"] if "cores" in table else columns].to_string(
        na_rep="-", float_format=lambda x: f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}"
    )
    print(f"\n== {study}: {case} (times in seconds) ==", text, *lines, sep="\n")
    print("Versions:", ", ".join(f"{n} {v}" for n, v in versions.items()), flush=True)
