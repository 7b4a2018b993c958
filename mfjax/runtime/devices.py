"""Work divided among all the devices that JAX sees, on one host or several.

Every host makes the same calls and holds the same small results. Only the heavy work is divided.
"""

import contextvars
import io
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import joblib
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

from mfjax.errors import MfjaxError
from mfjax.runtime.memory import free_memory, require_memory

Item = TypeVar("Item")
Results = list[Sequence[Any]]
_AXIS = "frames"
_PLATFORM: contextvars.ContextVar[str | None] = contextvars.ContextVar("platform", default=None)


def on_cpu() -> bool:
    """Tiles and chunks are sized for the caches on a CPU, and far larger on an accelerator."""
    return (_PLATFORM.get() or jax.default_backend()) == "cpu"


@contextmanager
def sized_for(platform: str) -> Generator[None, None, None]:
    """Size tiles and chunks as on `platform`, to export a program for a device that is elsewhere."""
    token = _PLATFORM.set(platform)
    try:
        yield
    finally:
        _PLATFORM.reset(token)


def join_hosts() -> None:
    """Connect to the other processes of a job that SLURM, Open MPI or a TPU pod started."""
    try:
        jax.distributed.initialize()
    except (ValueError, RuntimeError) as error:
        raise MfjaxError(
            f"The other hosts were not found ({error}). Start all with srun or mpirun."
        ) from error


def is_first_host() -> bool:
    """Whether this is the process that writes files."""
    return jax.process_index() == 0


def free_device_memory() -> int:
    """The bytes that are free on the first device, which for a CPU are the host's."""
    stats = jax.local_devices()[0].memory_stats() or {}
    return stats["bytes_limit"] - stats["bytes_in_use"] if "bytes_limit" in stats else free_memory()


def require_device_memory(n_bytes: float, what: str, remedy: str) -> None:
    require_memory(n_bytes, what, remedy, free_device_memory())


def _placement(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(jax.devices(), (_AXIS,), axis_types=(AxisType.Auto,)), PartitionSpec(*axes))


def sharded(function: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Array]:
    """`function(common, batch)` with the batch's first axis divided among the devices. All get the result."""
    if jax.device_count() == 1:
        return function
    whole, divided = _placement(), _placement(_AXIS).spec
    mapped = jax.shard_map(
        function, mesh=whole.mesh, in_specs=(whole.spec, divided), out_specs=divided, check_vma=False
    )
    return lambda *arguments: jax.lax.with_sharding_constraint(mapped(*arguments), whole)


def replicated(tree: PyTree) -> PyTree:
    """`tree` with a copy on each device, for arrays that many calls of a `sharded` function read."""

    def copy(leaf: Array) -> Array:
        return jax.make_array_from_callback(leaf.shape, _placement(), np.asarray(leaf).__getitem__)

    return tree if jax.device_count() == 1 else jax.tree.map(copy, tree)


def local(tree: PyTree) -> PyTree:
    """What a `sharded` function gave, as this host's own arrays."""
    return tree if jax.device_count() == 1 else jax.device_get(tree)


def inheriting(function: Callable) -> Callable:
    """`function` for another thread, with the caller's settings, which JAX keeps for each thread."""
    config: Any = jax.config
    x64, device, precision = (
        config.jax_enable_x64,
        config.jax_default_device,
        config.jax_default_matmul_precision,
    )
    context = contextvars.copy_context()

    def call(*arguments: Any) -> Any:
        with jax.enable_x64(x64), jax.default_device(device), jax.default_matmul_precision(precision):
            return context.copy().run(function, *arguments)

    return call


def share(items: Sequence[Item], place: int) -> Sequence[Item]:
    """What falls to the device at `place` among all."""
    return items[place :: jax.device_count()]


def gather(work: Callable[[int], Iterable[Sequence[Any]]]) -> Results:
    """Run `work(place)` on each of this host's devices, and give what it yields on all, taken in turns.

    It yields sequences of arrays. If it does so for each of its `share` of some items, the results are in
    their order.
    """
    if jax.device_count() == 1:
        return list(work(0))

    def run(device: Any) -> tuple[int, Results]:
        with jax.default_device(device):
            place = jax.devices().index(device)
            return place, list(work(place))

    found: dict[str, Any] = {}
    with together(), ThreadPoolExecutor(jax.local_device_count(), "mfjax-device") as pool:
        for place, results in pool.map(inheriting(run), jax.local_devices()):
            found |= {f"{i} {place} {j}": x for i, result in enumerate(results) for j, x in enumerate(result)}
    found = {name: x for arrays in from_hosts(found) for name, x in arrays.items()}
    ordered: dict[tuple[int, ...], list] = {}
    for key, array in sorted((tuple(map(int, name.split())), x) for name, x in found.items()):
        ordered.setdefault(key[:2], []).append(array)
    return list(ordered.values())


@contextmanager
def together() -> Generator[None, None, None]:
    """If the block fails on one host, fail on all, since the others would wait for it.

    Nothing in the block may wait for another host.
    """
    try:
        yield
    except Exception as error:
        agreed(1)
        from_hosts({"failure": str(error)})
        raise
    if agreed(0):
        failure = next(found["failure"] for found in from_hosts({}) if found)
        raise MfjaxError(f"On another host: {failure}")


def from_hosts(arrays: dict[str, Any]) -> list[dict[str, Any]]:
    """Each host's named arrays, whose names and shapes may differ."""
    if jax.process_count() == 1:
        return [arrays]
    np.savez(stream := io.BytesIO(), **arrays)
    payload = np.frombuffer(stream.getvalue(), np.uint8)
    lengths = _from_all(np.array(len(payload), np.uint32)).tolist()
    # A power of two, since each length compiles.
    payloads = _from_all(np.pad(payload, (0, 2 ** max(lengths).bit_length() - len(payload))))
    files = (np.load(io.BytesIO(data[:n].tobytes())) for data, n in zip(payloads, lengths, strict=True))
    return [{name: file[name][()] for name in file} for file in files]


def agreed(value: float) -> float:
    """The greatest of the hosts' values, so that all decide alike."""
    if jax.process_count() == 1:
        return value
    return float(_from_all(np.array([value], float).view(np.uint8)).view(float).max())


def _from_all(data: np.ndarray) -> np.ndarray:
    from jax.experimental.multihost_utils import process_allgather

    return np.asarray(process_allgather(data))


def computed(work: Callable[..., Any], arguments: Sequence[tuple]) -> Iterator[np.ndarray]:
    """Compiled `work` for each of `arguments`. Too small to be shared out, each has a core."""

    def one(own: tuple) -> np.ndarray:
        return np.asarray(work(*own))

    yield from map(one, arguments[:1])  # which compiles
    if len(arguments) > 1:
        with ThreadPoolExecutor(joblib.cpu_count() if on_cpu() else 2, "mfjax-blocks") as pool:
            yield from pool.map(inheriting(one), arguments[1:])
