import re
from functools import partial
from pathlib import Path

import pytest

import mfjax
from mfjax.disk.overwriting import check_output
from mfjax.workflows import demo
from mfjax.workflows import demo_page as report


def test_bundled_data_is_small_and_nested():
    folder = Path(mfjax.__file__).parent / "data" / "bundled"
    assert sum(file.stat().st_size for file in folder.iterdir()) < 3e6
    train = mfjax.example("multifidelity_train")
    for name in demo.UNITS:
        labels = train.labels[name]
        assert labels.mask.sum(axis=0).tolist() == [768, 384, 192, 96, 48]
        assert (labels.mask[:, :-1] >= labels.mask[:, 1:]).all()
        assert (labels.costs[labels.mask] > 0).all()
    assert not set(train.ids) & set(mfjax.example("multifidelity_test").ids)


@pytest.mark.slow
def test_a_short_demo_prints_and_reports_the_same_figures(run, monkeypatch):
    def few_frames(name):
        return mfjax.example(name)[48:62] if name == "water" else mfjax.example(name)

    monkeypatch.setattr(demo, "example", few_frames)
    quick = {"descriptor": "coulomb", "length_scale": 30.0, "ridge": 1e-8, "draws": 2}
    monkeypatch.setattr(demo.multifidelity, "curves", partial(demo.multifidelity.curves, **quick))
    monkeypatch.setattr(demo, "TARGET_SIZES", (3, 6))
    train = demo.hamiltonian.train
    monkeypatch.setattr(
        demo.hamiltonian, "train", lambda steps=3, minutes=None, **rest: train(steps=steps, **rest)
    )
    drawn, draw = [], report._training
    monkeypatch.setattr(report, "_training", lambda water: drawn.append(draw(water)) or drawn[0])
    printed = run("demo -o out")
    page = Path("out/report.html").read_text("utf-8")
    numbers = re.findall(r"<td>([\d.,]+)[< ]", page)
    assert len(numbers) > 40
    assert set(numbers) <= set(printed.split())
    assert page.count("<img") == 2
    assert len(drawn[0].axes[0].lines[0].get_ydata()) > 0
    assert "nan" not in printed.split()
    check_output(Path("out/report.html"), "demo report")
    Path("out/report.html").write_text("<!doctype html><title>My own</title>")
    with pytest.raises(SystemExit, match="another program's data"):
        run("demo -o out")
