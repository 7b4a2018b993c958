"""Kernel models that learn an expensive level of theory from mostly cheap labels."""

from mfjax.multifidelity.calculator import Calculator
from mfjax.multifidelity.descriptors import DESCRIPTORS, coulomb_matrix
from mfjax.multifidelity.fitting import fit
from mfjax.multifidelity.kernels import KERNELS, Gaussian, Kernel, Laplacian, Matern
from mfjax.multifidelity.methods import METHODS
from mfjax.multifidelity.model import Model, load
from mfjax.multifidelity.planning import Plan, plan
from mfjax.multifidelity.potential import Potential
from mfjax.multifidelity.solver import Predictor, solve
from mfjax.multifidelity.studies import Study, curves

__all__ = [
    "DESCRIPTORS",
    "KERNELS",
    "METHODS",
    "Calculator",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Matern",
    "Model",
    "Plan",
    "Potential",
    "Predictor",
    "Study",
    "coulomb_matrix",
    "curves",
    "fit",
    "load",
    "plan",
    "solve",
]
