"""The cores lower for accelerators that are not here, with the tiles and chunks that they would get."""

import re
from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pyscf import gto

import mfjax
from mfjax import Level, dft
from mfjax import multifidelity as mf
from mfjax.hamiltonian.equivariant.correction import Correction, Padding, linearise, pull_back
from mfjax.hamiltonian.equivariant.layers import Sizes
from mfjax.hamiltonian.equivariant.layout import Layout
from mfjax.hamiltonian.training.optimiser import initial_state, update
from mfjax.hamiltonian.training.terms import _loss_gradient, _PapersLoss
from mfjax.runtime.devices import sized_for

WATER = mfjax.Dataset.from_frames([8, 1, 1], [[[0, 0, 0.1], [0, 0.76, -0.5], [0.1, -0.8, -0.45]]])


@pytest.fixture(params=["cuda", "tpu"])
def lower(request):
    """Checks a function's program: on the device throughout, in one precision, with no rounded product."""
    platform = request.param

    def check(function, *arguments):
        text = jax.export.export(jax.jit(function), platforms=[platform])(*arguments).mlir_module()
        assert not re.search("callback|infeed|outfeed|lapack|bf16", text)
        assert bool(re.search(r"[<x]f64>", text)) == (platform == "cuda")
        products = [line for line in text.splitlines() if "dot_general" in line]
        assert products and not [line for line in products if "f32" in line and "HIGHEST" not in line]
        return text

    with sized_for(platform), mfjax.float32() if platform == "tpu" else nullcontext():
        yield check


def system_at(method):
    mol = gto.M(atom=list(zip(*WATER.frame(0), strict=True)), basis="sto-3g", verbose=0)
    return dft.System.from_molecule(mol, Level.parse(f"{method}/sto-3g", grid_level=0), mixed_precision=True)


def test_the_kernel_solve_and_its_gradient(lower):
    def loss(scale, x, y):
        return mf.solve(mf.Matern(scale), x, y, (32768, 2048))(x[:7]).sum()

    shapes = [jax.ShapeDtypeStruct((32768, width), jnp.result_type(float)) for width in (253, 2)]
    assert "36x4096x4096" in lower(jax.grad(loss), 150.0, *shapes)


def test_eigh_and_its_gradient(lower):
    lower(jax.grad(lambda h, s: dft.eigh(h, s)[1].sum()), np.eye(5), np.eye(5))


def test_the_fock_build(lower):
    system = system_at("b3lyp")
    assert system.grid.weights.shape[0] == 1
    lower(dft.fock, system, system.guess)


@pytest.mark.slow
def test_a_training_step(lower):
    system = system_at("pbe")
    model = Correction.untrained(Layout.for_basis("sto-3g", [WATER]), "sto-3g", Sizes(1, 4, 8), 0)

    def step(model, batch, system):
        learned, linearisation = linearise(model, batch, Padding(7, 2))
        gradient = _loss_gradient(_PapersLoss(), True, learned[0], system.core, jnp.ones(()), system)[0][None]
        return update(initial_state(model.trainable), [pull_back(linearisation, gradient)], np.float32(0.01))

    lower(step, model, WATER.batch(0), system)
