"""Kernel models that learn an expensive level of theory from mostly cheap labels."""

from mfjax.multifidelity.core.kernels import KERNELS, Gaussian, Kernel, Laplacian, Matern, Radial
from mfjax.multifidelity.core.methods import METHODS
from mfjax.multifidelity.core.solver import Predictor, solve
from mfjax.multifidelity.descriptors import DESCRIPTORS, Descriptor, coulomb_matrix
from mfjax.multifidelity.models.calculator import Calculator
from mfjax.multifidelity.models.fitting import fit
from mfjax.multifidelity.models.model import Model, load
from mfjax.multifidelity.models.potential import Potential
from mfjax.multifidelity.studies.planning import Plan, plan
from mfjax.multifidelity.studies.running import curves
from mfjax.multifidelity.studies.study import Study

__all__ = [
    "DESCRIPTORS",
    "KERNELS",
    "METHODS",
    "Calculator",
    "Descriptor",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Matern",
    "Model",
    "Plan",
    "Potential",
    "Predictor",
    "Radial",
    "Study",
    "coulomb_matrix",
    "curves",
    "fit",
    "load",
    "plan",
    "solve",
]
