import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mfjax
from mfjax.dft.boundary.meanfield import molecule


@pytest.mark.slow
def test_label_train_evaluate_predict(run):
    Path("frames.xyz").write_text("".join(f"2\n\nH 0 0 0\nF 0 0 {r}\n" for r in np.linspace(0.8, 1.1, 8)))
    printed = run(
        "label frames.xyz --level pbe/sto-3g:4 --hamiltonian --grid-level 0 --workers 1 --timeout 0 -o "
        "data.h5"
    )
    assert "Fock matrices: pbe/sto-3g 4" in printed

    run("hamiltonian train --labelled data.h5 --unlabelled frames.xyz --steps 3 -o net.h5")
    assert not Path("net.h5.checkpoint").exists()
    network = mfjax.hamiltonian.load("net.h5")
    assert network.level == mfjax.Level.parse("pbe/sto-3g", grid_level=0)

    run("hamiltonian predict net.h5 frames.xyz --refine 0 --residuals -o out.h5")
    assert (mfjax.read("out.h5").labels["predicted:residual"].values > 0).all()
    data, (predicted,) = mfjax.read("data.h5"), mfjax.read("out.h5").hamiltonians.values()
    np.testing.assert_allclose(
        predicted[7], network.predict(molecule(data, 7, "sto-3g"), refine=0), atol=1e-6
    )

    labels = data.hamiltonians["pbe/sto-3g"]
    error = np.mean([np.abs(predicted[row] - labels[row]) for row in np.flatnonzero(labels.mask)])
    run("hamiltonian predict net.h5 frames.xyz -o checked.h5")
    (checked,) = mfjax.read("checked.h5").hamiltonians.values()
    assert max(np.abs(checked[row] - labels[row]).mean() for row in np.flatnonzero(labels.mask)) < error / 5
    result = json.loads(run("hamiltonian evaluate net.h5 data.h5 --scf-frames 1 --json"))
    assert result["metrics"]["hamiltonian"] == pytest.approx(1e6 * error, rel=1e-3)
    assert "on 4 frames" in run("hamiltonian evaluate net.h5 data.h5 --scf-frames 0")

    with pytest.raises(SystemExit, match=r"data\.h5.*grid level 0"):
        run("hamiltonian train --labelled data.h5 --grid-level 2 --steps 1 -o other.h5")
    with pytest.raises(SystemExit, match=r"more than --minutes 0\.01"):
        run("hamiltonian train --labelled data.h5 --minutes 0.01 -o other.h5")
    with pytest.raises(SystemExit, match="adapter is trained beside"):
        run("hamiltonian train --labelled data.h5 --adapter --steps 1 -o other.h5")
    with pytest.raises(SystemExit, match="keeps its form"):
        run("hamiltonian train --labelled data.h5 --start net.h5 --direct --steps 1 -o other.h5")
    with pytest.raises(SystemExit, match=r"out\.h5"):
        run("hamiltonian evaluate net.h5 out.h5")
    with pytest.raises(
        SystemExit, match=r"at wb97m-v/sto-3g: .* non-local .* As the level's method, give hf"
    ):
        run("hamiltonian train --unlabelled frames.xyz --level wb97m-v/sto-3g --steps 1 -o other.h5")
    two = data
    for name in ("hf/sto-3g", "lda/sto-3g"):
        two = two.with_hamiltonians(mfjax.Level.parse(name), labels)
    mfjax.write(
        replace(two, hamiltonians={k: two.hamiltonians[k] for k in ("hf/sto-3g", "lda/sto-3g")}), "two.h5"
    )
    with pytest.raises(SystemExit, match="Label the bare frames anew"):  # evaluate has no level to name
        run("hamiltonian evaluate net.h5 two.h5")
