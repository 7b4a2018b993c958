"""Peak memory of the self-consistency loss and its gradient for DHA, 56 atoms at PBE/def2-SVP.

python -m benchmarks.dft.memory [--functional pbe]
"""

import argparse

import jax
import numpy as np

from benchmarks.common.dft_molecules import BASIS, load
from benchmarks.common.measure import peak_gib, print_table, timed
from mfjax import Level, MfjaxError, dft, hamiltonian


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functional", default="pbe")
    name = f"{parser.parse_args().functional}/{BASIS}"
    jax.config.update("jax_enable_x64", True)

    preparing, system = timed(lambda: dft.System.from_molecule(load("DHA"), Level.parse(name)))
    fock = dft.fock.lower(system, system.guess).compile()
    building, h = timed(lambda: fock(system, system.guess))
    loss = jax.jit(jax.value_and_grad(hamiltonian.self_consistency_loss))
    compiling, executable = timed(lambda: loss.lower(h, system).compile())
    running, (value, gradient) = timed(lambda: executable(h, system))
    assert value > 0 and np.isfinite(gradient).all()
    print_table(
        ["orbitals", "prepare (s)", "Fock build (s)", "loss and gradient (s)", "compile (s)", "peak (GiB)"],
        [[len(h), preparing, building, running, compiling, peak_gib()]],
    )
    try:
        dft.System.from_molecule(load("DHA"), Level.parse(name, auxbasis="none"))
    except MfjaxError as refusal:
        print("With exact integrals:", refusal)


if __name__ == "__main__":
    main()
