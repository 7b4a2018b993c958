"""A network's energy as a level of theory."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mfjax
from mfjax import MfjaxError, hamiltonian
from mfjax import multifidelity as mf
from mfjax.cli import main


def test_the_level_is_close_to_the_scf_and_serves_as_a_baseline(supervised, water, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net, frames = supervised[0], replace(water, hamiltonians={}, theory=())
    net.save("net.h5")
    levels = ["network", "hf/sto-3g", "mp2/sto-3g"]
    data = mfjax.label(frames[:12], levels, network="net.h5", workers=1)
    energy = data.labels["energy"]
    assert energy.levels[0] == "network/sto-3g" and (energy.costs > 0).all()
    excess = energy.values[:, 0] - energy.values[:, 1]
    assert (excess > -1e-9).all() and excess.max() < 1e-4  # variational, and of second order
    own = hamiltonian.predict(net, frames[:1], refine=0, residuals=True).labels["predicted:energy"]
    assert own.values[0, 0] == pytest.approx(energy.values[0, 0], abs=1e-9)

    mf.fit(data[:10], "delta", length_scale=1.0, ridge=1e-8).save("model.h5")
    mfjax.write(frames[10:12], "new.h5")
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    monkeypatch.setattr(
        sys, "argv", ["mfjax", "predict", "model.h5", "new.h5", "--network", "net.h5", "-o", "out.csv"]
    )
    with pytest.raises(SystemExit, match="0"):
        main()
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], energy.values[10:, -1], atol=3e-4)

    hamiltonian.train(water[:20], start=net, steps=1)[0].save("other.h5")
    with pytest.raises(MfjaxError, match="weights"):
        mf.load("model.h5").predict(mfjax.label(frames[:1], "network", network="other.h5", workers=1))
    with pytest.raises(MfjaxError, match="needs its network"):
        mfjax.label(frames, "network")
