"""MP2 and coupled cluster on a Hartree-Fock solution, with all electrons correlated."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pyscf import cc, mp

from mfjax.labelling.calculation.convergence import NotConvergedError


def correlate(
    solver: Any, method: str, max_cycles: int, *, with_forces: bool
) -> tuple[float, Callable[[], np.ndarray]]:
    """The correlation energy, and a function for the whole energy's gradient, which needs `with_forces`."""
    if method == "mp2":
        perturbation: Any = mp.MP2(solver)
        perturbation.run(with_t2=with_forces)
        return float(perturbation.e_corr), lambda: perturbation.nuc_grad_method().kernel()
    cluster: Any = cc.CCSD(solver)
    cluster.set(conv_tol=1e-9, max_cycle=max_cycles)
    integrals, triples = cluster.ao2mo(), method == "ccsd(t)"
    cluster.kernel(eris=integrals)
    if not cluster.converged:
        raise NotConvergedError(f"CCSD did not converge in {max_cycles} cycles")
    energy = float(cluster.e_corr + (cluster.ccsd_t(eris=integrals) if triples else 0.0))
    return energy, lambda: _cluster_gradient(cluster, integrals, triples)


def _cluster_gradient(cluster: Any, integrals: Any, triples: bool) -> np.ndarray:
    from pyscf.cc import ccsd_lambda, ccsd_t_lambda, uccsd_lambda, uccsd_t_lambda
    from pyscf.grad import ccsd, ccsd_t, uccsd, uccsd_t

    # The triples have multipliers of their own. Older PySCF takes those of CCSD unless it is given them.
    closed, opened = (
        [(ccsd_lambda, ccsd), (ccsd_t_lambda, ccsd_t)],
        [(uccsd_lambda, uccsd), (uccsd_t_lambda, uccsd_t)],
    )
    equations, gradients = (opened if cluster.mol.spin else closed)[triples]
    amplitudes = cluster.t1, cluster.t2
    converged, *multipliers = equations.kernel(
        cluster, integrals, *amplitudes, max_cycle=cluster.max_cycle, tol=1e-6, verbose=0
    )
    if not converged:
        raise NotConvergedError(
            f"the response of coupled cluster did not converge in {cluster.max_cycle} cycles"
        )
    return gradients.Gradients(cluster).kernel(*amplitudes, *multipliers, eris=integrals)
