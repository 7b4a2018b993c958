"""An equivariant network for the Kohn-Sham Hamiltonian, trained on labels, on self-consistency or on both."""

from mfjax.hamiltonian.equivariant.graph import Graph
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.inference.calculator import Calculator
from mfjax.hamiltonian.inference.metrics import METRICS, evaluate
from mfjax.hamiltonian.inference.observables import Observables, mean_field, observables
from mfjax.hamiltonian.inference.prediction import predict, predicted_name, screen
from mfjax.hamiltonian.inputs.baselines import Baseline
from mfjax.hamiltonian.loading import PRETRAINED, load, pretrained
from mfjax.hamiltonian.losses import label_loss, self_consistency_loss, self_consistency_residual
from mfjax.hamiltonian.network import Network
from mfjax.hamiltonian.training.checkpoints import remove_checkpoint
from mfjax.hamiltonian.training.history import History
from mfjax.hamiltonian.training.pieces import METHODS
from mfjax.hamiltonian.training.replay import ReplayTerm
from mfjax.hamiltonian.training.run import train
from mfjax.hamiltonian.training.terms import Setup, Term

__all__ = [
    "METHODS",
    "METRICS",
    "PRETRAINED",
    "Baseline",
    "Calculator",
    "Graph",
    "History",
    "Network",
    "Observables",
    "ReplayTerm",
    "Setup",
    "Sizes",
    "Term",
    "evaluate",
    "label_loss",
    "load",
    "mean_field",
    "observables",
    "predict",
    "predicted_name",
    "pretrained",
    "remove_checkpoint",
    "screen",
    "self_consistency_loss",
    "self_consistency_residual",
    "train",
]
