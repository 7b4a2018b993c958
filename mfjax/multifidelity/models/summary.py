"""What a model prints."""

import numpy as np
from ase.data import chemical_symbols

from mfjax.data.offsets import elements_of
from mfjax.multifidelity.descriptors import name_of
from mfjax.multifidelity.models.storage import Contents
from mfjax.multifidelity.objects import parameter_texts


def summary(contents: Contents) -> str:
    """A title, and a line each on the frames, labels, kernel and errors."""
    record, domain, surrogate = contents.record, contents.domain, contents.surrogate
    descriptor, setting = contents.rows.descriptor, surrogate.expansions[0].setting
    unit = f" {record.unit}" if record.unit else ""
    formulas = sorted(set(domain.formulas))
    symbols = ", ".join(chemical_symbols[number] for number in elements_of(domain.frames.numbers))
    molecules = ", ".join(formulas) if len(formulas) < 6 else f"{len(formulas)} formulas with {symbols}"
    features = name_of(descriptor) if descriptor else "given features"
    if texts := parameter_texts(descriptor, 4):
        features += f" ({', '.join(texts)})"
    rows = {
        "frames": f"{len(domain.frames)} of {molecules}",
        "labels": ", ".join(
            f"{level} {count}" for level, count in zip(record.levels, record.counts, strict=True)
        ),
        "label cost": "not recorded" if record.cost is None else f"{record.cost:,.1f} CPU seconds",
        "kernel": f"{setting.name} on {features}, {setting.text(4)}",
        "error": "unknown, for lack of target labels"
        if np.isnan(surrogate.error)
        else f"{surrogate.error:.3g}{unit} (cross-validated MAE for frames like these; "
        f"offsets alone give {surrogate.offsets_error:.3g})",
    }
    if not np.isnan(surrogate.new_error):
        rows["new error"] = (
            f"{surrogate.new_error:.3g}{unit} (the same for a new molecule, stretch or region)"
        )
    if record.n_validation:
        rows["frames"] += f", and {record.n_validation} for validation"
    if record.n_forces:
        rows["labels"] += f"; {record.n_forces} with forces"
        rows["force error"] = (
            "not measured at the target level"
            if np.isnan(surrogate.force_error)
            else f"{surrogate.force_error:.3g}{unit} per Å (cross-validated MAE of a component)"
        )
    if record.n_estimated:
        rows["labels"] += f"; {record.n_estimated} gaps were filled by estimates"
    if record.tuned:
        rows["kernel"] += f" (tuned: {', '.join(record.tuned).replace('_', ' ')})"
    if own := len(surrogate.expansions) - 1:
        rows["kernel"] += f"; {own} of the dearer levels tuned apart"
    needs = "geometries alone" if descriptor else "each frame's features"
    rows["needs"] = f"each frame's value at {record.levels[0]}" if contents.baseline_offset else needs
    if surrogate.approximation_error:
        count, misfit = len(surrogate.expansions[0].weights), surrogate.approximation_error
        rows["inducing"] = f"{count} points, which miss the other labels by {misfit:.3g}{unit} on average"
    if record.float32:
        rows["precision"] = "float32"
    title = f"{record.method} model of {record.property_name} at {record.levels[-1]}"
    title += f" ({record.unit or 'unit not stated'})"
    return "\n".join([title, *(f"  {name:<12}{text}" for name, text in rows.items())])
