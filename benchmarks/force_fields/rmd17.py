"""The default fit on rMD17's energies and forces, beside sGDML on the same frames.

python -m benchmarks.force_fields.rmd17 [FRAMES ...]      # by default 50 200 1000

The test is the 1,000 frames of each test file. The training file has 1,000, so that size has one draw.
sGDML's width is the best of `WIDTHS` on 100 further training frames, and at 1,000 frames that of 200.
"""

import sys
from functools import partial

import numpy as np

from benchmarks.common import force_data
from benchmarks.common.force_data import drawn, errors, rmd17, sgdml_errors, sgdml_task
from benchmarks.common.measure import CACHE, kept, print_table
from mfjax import multifidelity as mf

MOLECULES, WIDTHS = ("ethanol", "malonaldehyde", "uracil"), (10, 20, 40, 80)


def ours(name: str, count: int, seed: int) -> list[float]:
    model, test = mf.fit(drawn(rmd17(name, "train"), count, seed)[0]), rmd17(name, "test")
    return [*errors(model.predict(test), model.forces(test), test), 1000 * model.force_error]


def sgdml(name: str, count: int, seed: int) -> list[float]:
    def best_width() -> int:
        train, others = drawn(rmd17(name, "train"), min(count, 200), 0)
        task = sgdml_task(train, WIDTHS[0])
        return min(WIDTHS, key=lambda width: sgdml_errors(task | {"sig": width}, others[:100])[1])

    width = kept(CACHE / f"force_fields/width-{name}-{min(count, 200)}.json", best_width)
    return sgdml_errors(sgdml_task(drawn(rmd17(name, "train"), count, seed)[0], width), rmd17(name, "test"))


def main() -> None:
    programs, rows = [ours, sgdml][: 1 + force_data.HAS_SGDML], []
    for count in map(int, sys.argv[1:] or (50, 200, 1000)):
        for name in MOLECULES:
            rows.append([name, count])
            for run in programs:
                found = [
                    kept(
                        CACHE / f"force_fields/{run.__name__}-{name}-{count}-{seed}.json",
                        partial(run, name, count, seed),
                    )
                    for seed in range(3 if count < 1000 else 1)
                ]
                rows[-1] += np.mean(found, axis=0).tolist()
    header = ["", "Frames", "Energy (meV)", "Forces (meV/Å)", "force_error", "sGDML: energy", "forces"]
    print_table(header[: len(rows[0])], rows)


if __name__ == "__main__":
    main()
