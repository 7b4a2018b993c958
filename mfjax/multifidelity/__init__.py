"""Kernel models that learn an expensive level of theory from mostly cheap labels."""

from mfjax.multifidelity.descriptors import DESCRIPTORS, coulomb_matrix
from mfjax.multifidelity.fitting import fit
from mfjax.multifidelity.kernels import KERNELS, Gaussian, Kernel, Laplacian, Matern
from mfjax.multifidelity.methods import METHODS
from mfjax.multifidelity.model import Model, load
from mfjax.multifidelity.solver import Predictor, solve

__all__ = [
    "DESCRIPTORS",
    "KERNELS",
    "METHODS",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Matern",
    "Model",
    "Predictor",
    "coulomb_matrix",
    "fit",
    "load",
    "solve",
]
