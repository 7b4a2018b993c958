"""The results of `curves`, and what they say about cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mfjax.errors import MfjaxError
from mfjax.multifidelity.core.kernels import Kernel
from mfjax.multifidelity.descriptors import Descriptor, name_of
from mfjax.multifidelity.regression.family import Setting

CURVE = ["property", "unit", "method", "baseline", "growth"]
DIRECT = "no model"


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """`table` has a row for each property, model and draw. docs/curves.md lists its columns.

    `composition` counts each formula's frames in each set. `target_costs` are the seconds of one job at the
    target level. `notes` say what was left out, and which labels no curve is charged for.
    """

    table: pd.DataFrame
    levels: tuple[str, ...]
    composition: pd.DataFrame
    tuned_descriptors: dict[str, Descriptor]
    settings: dict[str, Setting]
    target_costs: dict[str, float]
    notes: tuple[str, ...]
    preset: str | None

    @property
    def descriptor(self) -> str:
        """Its name in `DESCRIPTORS`, or else its class's."""
        return name_of(next(iter(self.tuned_descriptors.values())))

    @property
    def tuned_kernels(self) -> dict[str, Kernel]:
        """Each property's kernel object, with its tuned parameters, as in `tuned_descriptors`."""
        return {name: setting.kernel for name, setting in self.settings.items()}

    @property
    def has_costs(self) -> bool:
        """Whether every label's job time is known."""
        return bool(self.table["cost"].notna().all())

    def summary(self, predictions: float = 0) -> pd.DataFrame:
        """Means over the draws, with the `spread` of the MAE and the `total_cost` of so many predictions."""
        keys = [*CURVE, "n_target", "n_validation", "n_rows", "sizes"]
        groups: Any = self.table.drop(columns="draw").groupby(keys, sort=False)
        means = groups.mean().assign(spread=groups["mae"].std().fillna(0)).reset_index()
        return means.assign(total_cost=means["cost"] + predictions * means["query_cost"])

    def cost_to_reach(self, error: float | None = None, *, predictions: float = 0) -> pd.DataFrame:
        """What each curve needs for the MAE `error`, cheapest first, beside computing every prediction.

        Sizes and costs are interpolated on log axes, and never extrapolated. The default error is, for each
        property, the median of the least errors of the curves.
        """
        self._require_costs()
        if not (error is None or error > 0) or not predictions >= 0:
            raise MfjaxError("The error must be positive, and the number of predictions not negative.")
        rows, summary = [], self.summary()
        for name in self.settings:
            own: Any = summary[summary["property"] == name]
            wanted = error or float(_least_errors(own).quantile(0.5, interpolation="higher"))
            for key, curve in own.groupby(CURVE, sort=False):
                if found := _crossing(curve, wanted):
                    rows.append(dict(zip(CURVE, key, strict=True)) | {"mae": wanted} | found)
            direct = name, own["unit"].iloc[0], DIRECT, self.levels[-1], 1.0
            spent = {"mae": wanted, "n_target": 0, "cost": 0.0, "query_cost": self.target_costs[name]}
            if predictions > 0:
                rows.append(dict(zip(CURVE, direct, strict=True)) | spent)
        table = pd.DataFrame(rows, columns=pd.Index([*CURVE, "mae", "n_target", "cost", "query_cost"]))
        table["total_cost"] = table["cost"] + predictions * table["query_cost"]
        return table.sort_values("total_cost", kind="stable", ignore_index=True)

    def break_even(self, error: float | None = None) -> pd.DataFrame:
        """The `predictions` beyond which MFML is cheaper than MFΔML for the same MAE; 0 if it always is.

        Each has its cheapest baseline. The default error is the least that both reach.
        """
        rows, summary = [], self.summary()
        for name in self.settings if self.has_costs else ():
            own: Any = summary[(summary["property"] == name) & summary["method"].isin(["mfml", "mf-delta"])]
            least = _least_errors(own).groupby("method").min()
            if len(least) == 2 and (wanted := error or float(least.max())) >= least.max() > 0:
                costs = self.cost_to_reach(wanted)
                best: Any = costs[costs["property"] == name].groupby("method").first()
                plain, delta = best.loc["mfml"], best.loc["mf-delta"]
                count = max(plain["cost"] - delta["cost"], 0) / delta["query_cost"]
                rows.append([name, plain["unit"], wanted, plain["cost"], delta["cost"], count])
        names = ["property", "unit", "mae", "mfml_cost", "mf_delta_cost", "predictions"]
        return pd.DataFrame(rows, columns=pd.Index(names))

    def recommendation(self, predictions: float, *, error: float | None = None) -> list[str]:
        """A sentence for each property: the cheapest way to make so many predictions with the MAE `error`."""
        if not self.has_costs:
            summary: Any = self.summary()
            best = summary.loc[summary.groupby("property", sort=False)["mae"].idxmin()]
            return [
                f"For {row['property']}, the least error is {_amount(row)}, by {self._model(row)}. "
                "Give the jobs' costs to learn which method is cheapest."
                for _, row in best.iterrows()
            ]
        costs, sentences = self.cost_to_reach(error, predictions=predictions), []
        for name in self.settings:
            own: Any = costs[costs["property"] == name]
            if not (own["method"] != DIRECT).any():
                sentences.append(
                    f"For {name}, no curve reaches an MAE of {error:g}. Add labels, or accept more."
                )
                continue
            best, plain = own.iloc[0], own[own["method"] == "krr"]
            choice = (
                f"compute them all at {self.levels[-1]}"
                if best["method"] == DIRECT
                else f"use {self._model(best)}"
            )
            versus = (
                f" krr takes {duration(plain['total_cost'].iloc[0])}."
                if len(plain) and best["method"] != "krr"
                else ""
            )
            sentences.append(
                f"For {predictions:,.0f} predictions of {name} with an MAE of {_amount(best)}, {choice}: "
                f"{duration(best['total_cost'])} of CPU time in all.{versus}"
            )
        return sentences

    def _require_costs(self) -> None:
        if not self.has_costs:
            raise MfjaxError("The labels have no recorded costs. Give the seconds of a job at each level.")

    def _model(self, row: Any) -> str:
        start = "" if row["method"] == "krr" else f" from {row['baseline']}"
        growth = f", growing {row['growth']:g}-fold per level" if row["growth"] > 1 else ""
        return f"{row['method']}{start} with {row['n_target']:,.0f} labels at {self.levels[-1]}{growth}"

    def __repr__(self) -> str:
        return (
            f"Study of {', '.join(self.settings)} at {self.levels[-1]}: {len(self.summary()):,} models, "
            f"{self.table['draw'].nunique()} draws, {self.composition['test'].sum():,.0f} test frames"
        )


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.3g} s"


def _amount(row: Any) -> str:
    return f"{row['mae']:.3g} {row['unit']}".strip()


def _assured(maes: np.ndarray) -> np.ndarray:
    """A curve's errors by rising cost, with a lucky one raised to near the worst of those after it."""
    return np.maximum(maes, np.maximum.accumulate(maes[::-1])[::-1] / 1.1)


def _least_errors(summary: Any) -> Any:
    return summary.sort_values("cost").groupby(CURVE)["mae"].agg(lambda maes: _assured(maes.to_numpy()).min())


def _crossing(curve: Any, error: float) -> dict[str, float] | None:
    """The size and cost at which a curve comes down to `error`, if it does."""
    curve = curve.sort_values("cost")
    reached = np.flatnonzero(_assured(curve["mae"].to_numpy()) <= error)
    if not len(reached):
        return None
    pair = curve.iloc[[reached[0], max(reached[0] - 1, 0)]]
    found = {
        key: float(np.exp(np.interp(np.log(error + 1e-300), np.log(pair["mae"] + 1e-300), np.log(pair[key]))))
        for key in ("n_target", "cost")
    }
    return found | {
        "n_target": int(np.ceil(found["n_target"] - 1e-9)),
        "query_cost": curve["query_cost"].iloc[0],
    }
