"""`mf.curves` with a single kernel on four sets. Each report is written under cache/curves/.

Its figure qm7b.png is the docs' learning-curves.png.

python -m benchmarks.kernels.curves [bundled benzene qm7 qm7b]
"""

import sys
from functools import partial

from benchmarks.common import kernel_data
from benchmarks.common.measure import CACHE, print_table
from mfjax import multifidelity as mf
from mfjax.multifidelity.studies.page import error_table
from mfjax.multifidelity.studies.study import DEFAULT_PREDICTIONS

CASES = {
    "bundled": (kernel_data.bundled, {"descriptor": "local"}),
    "benzene": (
        kernel_data.benzene,
        {"descriptor": "inverse-distances", "sizes": [4, 8, 16, 32, 64, 128], "growth": [2, 3]},
    ),
    "qm7": (kernel_data.qm7, {"descriptor": "local", "sizes": [16, 32, 64, 128, 256, 512]}),
    "qm7b": (partial(kernel_data.qm7b, costs=True), {"descriptor": "local", "sizes": [8, 16, 32, 64]}),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        sets, options = CASES[name]
        study = mf.curves(*sets(), **options)
        study.save(CACHE / "curves" / name)
        study.plot().savefig(CACHE / "curves" / f"{name}.png", dpi=130, metadata={"Software": None})
        table = error_table(study)
        print(f"\n{name}. {table.title}")
        print_table(table.header, table.rows)
        print(*study.recommendation(DEFAULT_PREDICTIONS), study.break_even(), sep="\n")
