from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ase.build import molecule
from pyscf import gto, mp

import mfjax
from mfjax import multifidelity as mf
from mfjax.multifidelity.regression.ordering import nested_order
from mfjax.multifidelity.studies.figures import FIGURES
from mfjax.multifidelity.studies.splits import paper_split


def write_qemfi(name, atoms, count, times):
    """A file in QeMFi's layout, with made-up labels and an object array that must stay unread."""
    positions = atoms.positions + np.random.default_rng(len(atoms)).normal(0, 0.03, (count, len(atoms), 3))
    bond = np.linalg.norm(positions[:, 0] - positions[:, 1], axis=1)[:, None]
    smooth = np.sin(bond * np.linspace(2.5, 3, 5)) + len(atoms)
    np.savez(
        f"QeMFi_{name}.npz",
        ID=np.arange(count),
        R=positions,
        Z=atoms.numbers,
        CONF=np.array([None] * count),
        SCF=-40 * len(atoms) + 0.01 * smooth,
        EV=1e4 * smooth[:, :, None] * np.arange(1, 11),
        DPe=smooth[:, :, None] * [0.6, 0, 0.8],
        **({} if times is None else {"t": times}),
    )
    return smooth


def test_the_qemfi_reader_stacks_the_molecules_in_the_papers_order(run):
    smooth = write_qemfi("urea", molecule("H2O"), 3, np.arange(1.0, 6))
    write_qemfi("acrolein", molecule("NH3"), 2, None)
    data = mfjax.read(".")
    assert data.ids == ("urea-0", "urea-1", "urea-2", "acrolein-0", "acrolein-1")
    np.testing.assert_allclose(data.labels["excitation_2"].to("eV").values[:3], 2e4 * smooth / 8065.544)
    np.testing.assert_allclose(data.labels["electronic_dipole"].values[:3], smooth)
    np.testing.assert_array_equal(data.labels["energy"].costs[2:4, -1], [5, np.nan])
    assert mfjax.read("QeMFi_urea.npz", levels="sto3g,def2tzvp").labels["energy"].values.shape == (3, 2)
    Path("QeMFi_sma.npz").write_bytes(Path("QeMFi_urea.npz").read_bytes()[:500])
    with pytest.raises(mfjax.MfjaxError, match=r"QeMFi_sma\.npz: This is not a whole"):
        mfjax.read(".")


@pytest.mark.slow
def test_the_paper_preset_makes_the_papers_table_and_figures(run):
    write_qemfi("urea", molecule("H2O"), 1400, np.arange(1.0, 6))
    write_qemfi("sma", molecule("NH3"), 1300, np.arange(1.0, 6) ** 2)
    printed = run(
        "curves . --preset paper --property energy --sizes 4,8 --growth 2,1.5 --draws 2 --timings -o out"
    )
    assert "For 80,000 predictions of energy" in printed
    figures = {path.stem.split("-")[1] for path in Path("out").glob("figure-*.pdf")}
    assert figures == {*"23456789", "s2", "s3", "s4"} and Path("out/gamma-curve.pdf").exists()
    assert {path.stem for path in Path("out").glob("*.pdf")} == set(FIGURES)
    page = Path("out/report.html").read_text("utf-8")
    assert "11.41" in page and page.rindex("<h2>") == page.index("<h2>Recommendation")

    data = mfjax.read(".")
    pool, validation, test = paper_split(len(data))
    values, costs = data.labels["energy"].to("kcal/mol").values, data.labels["energy"].costs
    features, means = mf.DESCRIPTORS["coulomb"].covering(data).describe(data), values[pool].mean(axis=0)
    rows = pool[nested_order(np.ones((len(pool), 1)), np.full(len(pool), 5), np.random.default_rng(0))]
    sizes, held = (128, 64, 32, 16, 8), (features[validation], values[validation] - means)
    f = mf.solve(
        mf.Matern(150.0), features[rows], values[rows] - means, sizes, method="o-mfml", validation=held
    )
    found = pd.read_csv("out/curves.csv").query(
        "method == 'o-mfml' and sizes == '128:64:32:16:8' and draw == 0"
    )
    expected = np.abs(f(features[test]) + means[-1] - values[test, -1]).mean()
    assert found["mae"].item() == pytest.approx(expected, rel=1e-3)
    assert (
        found["cost"].item()
        == sum(costs[rows[:n], f].sum() for f, n in enumerate(sizes)) + costs[validation, -1].sum()
    )


def write_hydrogens(path, lengths, comments):
    Path(path).write_text(
        "".join(f"2\n{c}\nH 0 0 0\nH 0 0 {r}\n" for r, c in zip(lengths, comments, strict=True))
    )


@pytest.mark.slow
def test_curves_from_text_without_costs_keep_names_as_text(run):
    lengths = np.random.default_rng(0).uniform(0.6, 1.3, 64)
    write_hydrogens("a.xyz", lengths, [""] * 64)
    pd.DataFrame({"=$\\x$<b>": np.sin(5 * lengths), "dear": np.sin(5 * lengths) + lengths}).to_csv(
        "a.csv", index=False
    )
    line = "curves a.xyz --labels a.csv --levels =$\\x$<b>,dear --methods mfml -o out"
    Path("out").mkdir()
    for name in ("figure-6-cost", "figure-mine"):
        Path(f"out/{name}.pdf").touch()
    assert "Give the jobs' costs" in run(f"{line} --length-scale 1 --ridge 1e-8")
    assert not Path("out/figure-6-cost.pdf").exists() and Path("out/figure-mine.pdf").exists()
    assert set(pd.read_csv("out/curves.csv")["baseline"]) == {"'=$\\x$<b>"}
    assert "<b>" not in Path("out/report.html").read_text("utf-8")


@pytest.mark.slow
def test_pilot_plan_label_inspect_fit(run):
    lengths = np.random.default_rng(0).uniform(0.6, 1.3, 20)
    write_hydrogens("frames.xyz", lengths, [f'id="=m{row}"' for row in range(20)])
    run(
        "label frames.xyz --level hf/sto-3g:6 --level mp2/6-31g:7 --auxbasis none --workers 1 --timeout 0 -o "
        "data.h5"
    )
    with pytest.raises(SystemExit, match="Label more frames at hf/sto-3g"):
        run("inspect data.h5")
    printed = run("inspect data.h5 --levels mp2/6-31g --figure levels.png")
    assert "The levels are nested" in printed and Path("levels.png").stat().st_size > 1000
    with pytest.raises(SystemExit):
        run("inspect data.h5 --plan jobs.csv")
    assert list(pd.read_csv("jobs.csv")["level"]) == ["hf/sto-3g"]
    for _ in range(2):  # the second plan is empty
        run("label data.h5 --plan jobs.csv --workers 1 --timeout 0 -o data.h5")
        run("inspect data.h5 --plan jobs.csv --allow order")
    assert pd.read_csv("jobs.csv").empty

    assert "Plan of" in run("plan data.h5 --budget 0.5min --costs 1,10 -o plan.csv")
    jobs = pd.read_csv("plan.csv")
    run("label data.h5 --plan plan.csv --workers 1 --timeout 0 -o data.h5")
    data = mfjax.read("data.h5")
    assert data.labels["energy"].mask.sum() == 14 + len(jobs) > 16
    assert data.level("hf/sto-3g").auxbasis is None

    run("fit data.h5 -o model.h5")
    write_hydrogens("new.xyz", [0.9], [""])
    run("predict model.h5 new.xyz -o out.csv")
    exact = mp.MP2(gto.M(atom="H 0 0 0; H 0 0 0.9", basis="6-31g", verbose=0).RHF().run()).run().e_tot
    assert pd.read_csv("out.csv")["prediction"].item() == pytest.approx(exact, abs=1e-4)
    with pytest.raises(SystemExit, match="which is not here"):
        run("label new.xyz --plan plan.csv -o other.h5")
