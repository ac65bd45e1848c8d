"""Fit the published data sets, and score the predictions on their test records.

    JAXSYSID_DATA=folder python benchmarks/measured.py [--json] [--only SET ...]

docs/noise.md says where each set is published, and how the folder is laid out.
"""

import argparse
import json
import os
from pathlib import Path

from measured_sets import bouc_wen, column, emps, laboratory, silverbox, tanks
from measured_sets.study import Study

SETS = {
    "silverbox": silverbox.physical,
    "silverbox_polynomial": silverbox.polynomial_narx,
    "silverbox_gp": silverbox.gp_narx,
    "bouc_wen": bouc_wen.run,
    "emps": emps.run,
    "tanks": tanks.run,
    "pendulum": laboratory.pendulum,
    "friction_frame": laboratory.friction_frame,
    "sticking_frame": laboratory.sticking_frame,
    "column": column.run,
    "mr_damper": laboratory.mr_damper,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--data", type=Path, default=os.environ.get("JAXSYSID_DATA"))
    parser.add_argument("--keep", type=Path, help="save fits here, and reuse any found")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.data is None or not args.data.is_dir():
        parser.error("set JAXSYSID_DATA, or --data, to the folder of published data")
    figures = {}
    for name in args.only:
        found = SETS[name](Study(name, args.data, args.keep, args.seed))
        figures |= {f"{name}_{key}": value for key, value in found.items()}
        if not args.json:
            for key, value in found.items():
                print(f"{name}_{key}: {value}", flush=True)
    if args.json:
        # JSON has no NaN, which is the evidence of a run that has not converged.
        print(json.dumps(json.loads(json.dumps(figures), parse_constant=lambda _: None)))


if __name__ == "__main__":
    main()
