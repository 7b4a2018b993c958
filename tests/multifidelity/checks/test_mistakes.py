"""Everyday mistakes in training data, and the clean public sets, which no check may refuse."""

from dataclasses import replace

import numpy as np
import pytest

import mfjax
from mfjax import Dataset, Labels, MfjaxError
from mfjax import multifidelity as mf
from mfjax.data.geometry import check_geometry
from mfjax.data.levels import is_dearer
from mfjax.multifidelity.checks.labels import check_order
from mfjax.workflows.inspection import inspect

FIXED = {"descriptor": "bag-of-bonds", "length_scale": 50.0, "ridge": 1e-9}


@pytest.fixture(scope="module")
def formaldehyde(sample):
    return sample(["H2CO"], (96, 48, 24))


def spoiled(data, mistake):
    values, levels = data.labels["energy"].values.copy(), ["low", "mid", "high"]
    if mistake == "bohr":
        return replace(data, positions=data.positions / 0.529177)
    if mistake == "all shifted":
        values = np.roll(values, 1, axis=0)
    elif mistake == "target shifted":
        values[:24, 2] = np.roll(values[:24, 2], -1)
    elif mistake == "row dropped":
        values[48:-1] = values[49:]
    elif mistake == "half in bohr":
        return replace(data, positions=data.positions / np.resize([1, 0.529177], (96, 1, 1)))
    elif mistake in ("few in eV", "few in kJ"):
        values[:, 2] *= np.where(np.arange(96) < 3, 27.2114 if "eV" in mistake else 4.184, np.nan)
    elif mistake == "target in the middle":
        values = values[:, [0, 2, 1]]
        values[12:, 1] = np.nan
    elif mistake == "outlier":
        values[7, 1] += 60 * np.nanstd(values[:, 1])
    elif mistake == "float32":
        values = np.float32(values - 30_000)
    elif mistake == "named dearest first":
        values, levels = values[:24], ["CCSD(T)/cc-pVTZ", "mp2/cc-pvdz", "hf/sto-3g"]
    return data[: len(values)].with_labels("energy", Labels.from_array(values, levels))


@pytest.mark.parametrize(
    ("mistake", "check", "message"),
    [
        ("bohr", "bond-lengths", "not bohr"),
        ("all shifted", "shifted", "at low fit .* the frame before its own"),
        ("target shifted", "shifted", "at high fit .* the frame after its own"),
        ("row dropped", "shifted", "off by one row by frame 63"),
        ("half in bohr", "bond-lengths", "Frame 1 has no bonds"),
        ("few in eV", "spreads", "differ 27"),
        ("few in kJ", "spreads", "differ 4.2"),
        ("target in the middle", "order", "mid seems a higher level"),
        ("outlier", "outliers", "Frame 7 is .* off at mid"),
        ("float32", "precision", "rounded to float32"),
        ("named dearest first", "order", "higher level than the target"),
    ],
)
def test_a_mistake_is_named_and_can_be_overridden(mistake, check, message, formaldehyde):
    data = spoiled(formaldehyde, mistake)
    with pytest.raises(MfjaxError, match=f"{message}.*--allow {check}"):
        mf.fit(data, **FIXED)
    assert check in inspect(data)[0].fault
    with mfjax.allowing(check, "spreads"):
        assert inspect(data)[0].fault is None


def test_shifted_total_energies_of_mixed_molecules_are_named_as_such(train, relabel):
    with pytest.raises(MfjaxError, match="off by one row"):
        mf.fit(relabel(train, np.roll(train.labels["energy"].values, 1, axis=0)[:, :]), levels="low", **FIXED)


@pytest.mark.parametrize("seed", range(5))
def test_a_property_that_is_hard_to_learn_is_no_mistake(seed, formaldehyde, relabel):
    noise = np.random.default_rng(seed).standard_t(5, (96, 3)) + 0 * formaldehyde.labels["energy"].values
    assert inspect(relabel(formaldehyde, noise))[0].fault is None


def test_float32_that_costs_nothing_is_promoted(formaldehyde, relabel):
    single = relabel(formaldehyde, np.float32(formaldehyde.labels["energy"].values + 113))
    single = replace(single, positions=single.positions.astype(np.float32))
    expected = mf.fit(formaldehyde, **FIXED).predict(formaldehyde[:24])
    np.testing.assert_allclose(mf.fit(single, **FIXED).predict(single[:24]), expected + 113, atol=1e-5)


def test_unsound_frames_are_refused_by_every_command(formaldehyde, model):
    crowded = replace(formaldehyde, positions=formaldehyde.positions / 10)
    for data, message in [(crowded, "on top of each other"), (spoiled(formaldehyde, "bohr"), "not bohr")]:
        for work in (mf.fit, mf.curves, lambda frames: mfjax.label(frames.without_labels(), "hf/sto-3g")):
            with pytest.raises(MfjaxError, match=message):
                work(data)
        with pytest.raises(MfjaxError, match=message):
            mfjax.hamiltonian.train(unlabelled=data, level="hf/sto-3g")
    giant = Dataset.from_frames([[1] * 401], [np.arange(1203.0).reshape(-1, 3)])
    with pytest.raises(MfjaxError, match="401 atoms"):
        model.predict(giant, extrapolate=True)


def test_stretched_diatomics_and_noble_gases_are_sound():
    check_geometry(Dataset.from_frames([1, 1], [[[0, 0, 0], [0, 0, 1.1]]]))
    check_geometry(Dataset.from_frames([1] * 3, [0.617 * np.eye(3)], charges=1))
    check_geometry(argon := Dataset.from_frames([18] * 3, [2.7 * np.eye(3)]))
    with pytest.raises(MfjaxError, match="not bohr"):
        check_geometry(replace(argon, numbers=argon.numbers - 2))


@pytest.mark.parametrize(
    ("cheap", "dear"),
    [("sto-3g", "def2-SVP"), ("ccsd_tz", "ccsdt_tz"), ("hf/6-31g", "hf/6-311g"), ("mp2", "ccsd")],
)
def test_names_rank_levels_only_where_they_are_clear(cheap, dear):
    assert is_dearer(dear, cheap) and not is_dearer(cheap, dear)
    assert not any(
        is_dearer(a, b) for a, b in [("mp2_ccpvdz", "ccsdt_sto3g"), ("pbe/qzvp", "ccsd/svp"), (dear, "mine")]
    )


def labelled_alike(frames, levels):
    return Labels.from_array(np.ones((len(frames), len(levels))), levels)


@pytest.mark.parametrize(
    "order",
    [
        "b3lyp/6-31g,ccsd(t)/cc-pvtz",
        "E_hf,E_ccsdt",
        "energy_pbe0,energy_mp2",
        "scf_e,CCSD_T_e",
        "Ehf,Emp2",
        "gfn2-xtb,wb97x-d/def2-tzvp",
        "PM7,HF",
        "ri-mp2/cc-pvtz,DLPNO-CCSD(T)/cc-pVTZ",
        "CCSD/cc-pVDZ,CCSD(T)-F12/cc-pVDZ-F12",
        "pbe_svp,b3lyp_svp,b3lyp_tz",
        "b97_3c,pbeh_3c,pbe_svp,pbe_tz,b3lyp_svp,b3lyp_tz,wb97xd,mp2,dlpno_ccsdt",
        "pbe_svp,dlpno_ccsdt",
        "B3LYP_cc-pVDZ,mp2_avtz,ccsdt_avtz",
        "ZINDO,LC-DFTB,STO-3G,3-21G,6-31G,def2-SVP,def2-TZVP,def2-QZVP",
        "ZINDO,def2-TZVP",
    ],
)
def test_levels_of_equal_counts_pass_cheapest_first_and_not_dearest_first(order, formaldehyde):
    levels = order.split(",")
    check_order(formaldehyde, labelled_alike(formaldehyde, levels))
    with pytest.raises(MfjaxError, match="seems a higher level than the target"):
        check_order(formaldehyde, labelled_alike(formaldehyde, levels[::-1]))


@pytest.mark.parametrize(
    "order",
    [
        "hf/cc-pvqz,ccsd(t)/cc-pvdz",
        "b3lyp/def2-qzvp,ccsd/6-31g",
        "hf/cc-pvtz,b3lyp/6-31g",
        "pbe/def2-svp,hf/def2-svp",
        "pbe_tz,b3lyp_svp",
        "mp2,b3lyp_tz",
        "ccsd(t)/cc-pvtz,ccsd(t)-f12/cc-pvdz-f12",
        "ccsd_total,ccsd_tz",
        "hf,casscf",
        "mp2,dHf",
    ],
)
def test_an_order_that_may_be_sensible_passes(order, formaldehyde):
    check_order(formaldehyde, labelled_alike(formaldehyde, order.split(",")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "options"),
    [
        (
            "qm7b/train.extxyz",
            {"levels": "mp2_sto3g,mp2_631g,mp2_ccpvdz,ccsdt_sto3g,ccsdt_631g,ccsdt_ccpvdz"},
        ),
        ("qm7b/qm7b_multifidelity.npz", {"levels": "MP2/STO-3G,MP2/cc-pVDZ,CCSD(T)/cc-pVDZ"}),
        ("benzene/benzene_multifidelity.npz", {"levels": "ZINDO,LC-DFTB,def2-TZVP,def2-QZVP"}),
        ("qm9/qm9_6000.xyz", {"levels": "mu"}),
        ("formats/md17_ethanol_sgdml.npz", {"levels": "E"}),
        ("formats/schnetpack_test_qm9.db", {"levels": "energy_U0"}),
        ("md22/md22_Ac-Ala3-NHMe_5frames.xyz", {"levels": "Energy"}),
        *(
            (f"rmd17/{name}_train_01.xyz", {"levels": "Energy"})
            for name in ("ethanol", "malonaldehyde", "uracil")
        ),
    ],
)
def test_no_check_refuses_a_clean_public_set(path, options, shared_data, monkeypatch):
    monkeypatch.chdir(shared_data)
    assert [found.fault for found in inspect(mfjax.read(path, **options))] == [None]
