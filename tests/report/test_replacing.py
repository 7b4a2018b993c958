"""Figures and studies replace their own earlier files, and no others."""

import pytest

import mfjax
from mfjax import MfjaxError
from mfjax import multifidelity as mf
from mfjax.multifidelity.studies import page as curves
from mfjax.report.axes import Sheet, save_figure
from mfjax.report.page import Picture


@pytest.mark.parametrize("suffix", ["pdf", "png", "svg"])
def test_a_figure_that_the_user_drew_is_kept(suffix, tmp_path):
    figure, path = Sheet(1, 1), tmp_path / f"figure.{suffix}"
    for _ in range(2):
        save_figure(figure, path)
    figure.savefig(path)
    drawn = path.read_bytes()
    with pytest.raises(MfjaxError, match="another program's data"):
        save_figure(figure, path)
    assert path.read_bytes() == drawn


def test_a_study_replaces_and_removes_only_a_studys_files(tmp_path, monkeypatch):
    data = mfjax.example("multifidelity_train")
    fixed = {"descriptor": "coulomb", "length_scale": 30.0, "ridge": 1e-8}
    study = mf.curves(data, properties=["energy"], methods=["krr"], sizes=[3, 6], draws=1, **fixed)
    picture = Picture(Sheet(1, 1), "")
    monkeypatch.setattr(curves, "cost_figures", lambda *_: [])
    for name in ("gamma-curve", "learning-curves"):
        monkeypatch.setattr(curves, "learning_figures", lambda _, name=name: [(name, picture)])
        study.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"curves.csv", "report.html", "learning-curves.pdf"}
    for name in ("curves.csv", "report.html", "learning-curves.pdf", "gamma-curve.pdf"):
        (tmp_path / name).write_text("time,height\n")
        with pytest.raises(MfjaxError, match=name):
            study.save(tmp_path)
        assert (tmp_path / name).read_text() == "time,height\n"
        (tmp_path / name).unlink()
