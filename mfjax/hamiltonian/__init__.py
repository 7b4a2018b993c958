"""An equivariant network for the Kohn-Sham Hamiltonian, trained on labels, on self-consistency or on both."""

from mfjax.hamiltonian.inference.metrics import METRICS, evaluate
from mfjax.hamiltonian.inference.observables import Observables, observables
from mfjax.hamiltonian.inference.prediction import predict, predicted_name
from mfjax.hamiltonian.losses import self_consistency_loss, self_consistency_residual
from mfjax.hamiltonian.network import Network, load
from mfjax.hamiltonian.training.checkpoints import remove_checkpoint
from mfjax.hamiltonian.training.history import History
from mfjax.hamiltonian.training.run import METHODS, train

__all__ = [
    "METHODS",
    "METRICS",
    "History",
    "Network",
    "Observables",
    "evaluate",
    "load",
    "observables",
    "predict",
    "predicted_name",
    "remove_checkpoint",
    "self_consistency_loss",
    "self_consistency_residual",
    "train",
]
