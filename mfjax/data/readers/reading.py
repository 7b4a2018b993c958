"""`mfjax.read`: one entry point for frames and their labels."""

import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import TextIOWrapper
from lzma import LZMAError
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from ase import Atoms
from ase.io.formats import open_with_compression

from mfjax.data.dataset import Dataset
from mfjax.data.labels import Labels
from mfjax.data.published.qemfi import qemfi_files, read_qemfi
from mfjax.data.published.qh9 import qh9_split, read_qh9
from mfjax.data.published.schnorb import read_schnorb, schnorb_split
from mfjax.data.published.sqlite import connect, table_names
from mfjax.data.readers.archives import READABLE, is_collection, read_collection
from mfjax.data.readers.blocks import Block, ParsedFrames, with_forces
from mfjax.data.readers.forces import Stated, restated
from mfjax.data.readers.jobs import Outputs, can_read
from mfjax.data.readers.npz import read_npz
from mfjax.data.readers.objects import read_ase_database, read_objects, read_trajectory
from mfjax.data.readers.sdf import read_sdf
from mfjax.data.readers.xyz import read_xyz
from mfjax.data.store import journal_of, read_store
from mfjax.data.tables.merging import by_file_names, read_tables
from mfjax.data.tables.spellings import Names
from mfjax.disk.overwriting import is_sqlite
from mfjax.errors import MfjaxError, about
from mfjax.names import split_names

Source = Dataset | str | PathLike | Atoms | Sequence[Atoms]
Tables = str | PathLike | pd.DataFrame | Sequence[str | PathLike | pd.DataFrame] | None
_DAMAGE = (
    OSError,
    EOFError,
    KeyError,
    ValueError,
    SyntaxError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    LZMAError,
)


def read(
    source: Any,
    *,
    levels: Sequence[str] | str | None = None,
    labels: Tables = None,
    property: str | None = None,
    unit: str | None = None,
    forces: bool = False,
    gradients: bool = False,
    force_unit: str | None = None,
) -> Dataset:
    """Read frames in Å, and their labels. docs/files.md lists the formats.

    Args:
        source: The path of a file, folder or archive; `ase.Atoms` or PySCF molecules; or a DataFrame of them.
        levels: The labels to read, cheapest first: from the tables `labels` if there are any, or else the
            frames' keys, stored levels, or the levels or folders of other programs' outputs. Without it
            stored datasets and outputs are read whole, and anything else gives structures alone.
        labels: A wide or long table in CSV, TSV, xlsx or a DataFrame, joined by id or else row by row.
            Or a list of them.
        property: What the labels are, `energy` by default. It chooses among a stored dataset's properties.
        unit: The unit of the labels. Those whose file states another are converted to it.
        forces: Read the frames' forces too, from columns called LEVEL_forces. Unless the file or `force_unit`
            says otherwise, they are in the labels' unit per Å. A stored dataset always comes with its own.
        gradients: Those columns hold gradients, which are minus the forces. It implies `forces`.
        force_unit: Their unit, such as `hartree/bohr`, whatever the file says. It implies `forces`.
    """
    stated = Stated(gradients, force_unit)
    return read_with_notes(source, levels, labels, property, unit, forces, stated)[0]


def read_with_notes(
    source: Any,
    levels: Sequence[str] | str | None,
    labels: Tables,
    property: str | None,
    unit: str | None,
    forces: bool | None,
    stated: Stated,
) -> tuple[Dataset, list[str]]:
    """As `read`, with a note on any forces that are left unread. `forces=None` reads those that there are."""
    path, names, name = _path(source), split_names(levels), property or "energy"
    tables, forces = _tables(labels), True if stated else forces
    if tables and not names:
        files = [str(table) for table in tables if isinstance(table, Path)]
        raise MfjaxError(
            f"Name the columns of {', '.join(files) or 'the table'} to read, with --levels or levels=."
            + (f" {by_file_names(files)}" if len(files) > 1 else "")
        )
    data = _read_whole(path) if path else None
    if path and data is None and not path.is_fifo():  # a pipe can be read only once
        data = _read_outputs(path, names, bool(tables))
        if data is not None and not (tables or property):
            names = []  # The outputs are at those levels already, and keep all their properties.
    if forces and (not names if data is None else bool(tables)):
        raise MfjaxError(
            "Forces are read with their levels. Name those with --levels or levels=."
            if data is None
            else "A table brings no forces. Ask for none, or leave it out to read the stored labels."
        )
    if data is not None and not tables:
        with about(path):
            return _stored(data, names, property, unit, bool(forces), stated), []
    if data is not None:
        frame_names = [] if data.ids == tuple(map(str, range(len(data)))) else [Names(data.ids)]
        return data.with_labels(name, _joined(tables, names, name, data.ids, frame_names, unit).to(unit)), []

    with _undamaged(path), about(path):
        frames = ParsedFrames(_blocks(path) if path else read_objects(source))
    if not names:
        return frames.data, []
    joined = _joined(tables, names, name, frames.data.ids, frames.names, unit) if tables else None
    if joined is not None and unit and forces is not False and frames.force_columns:
        # Forces with no unit are in the one that the tables state, which `unit` has just replaced.
        with suppress(MfjaxError):
            joined = joined.to(_joined(tables, names, name, frames.data.ids, frames.names, None).unit)
    with about(path):
        found = frames.labels(names, name, unit) if joined is None else joined
        found, notes = with_forces(frames, found, name, unit, forces, stated)
        return frames.data.with_labels(name, found), notes


def _tables(labels: Tables) -> list[Path | pd.DataFrame]:
    if labels is None:
        return []
    listed = [labels] if isinstance(labels, str | PathLike | pd.DataFrame) else labels
    return [table if isinstance(table, pd.DataFrame) else _path(table) or Path(table) for table in listed]


def _joined(
    tables: Sequence[Path | pd.DataFrame],
    levels: Sequence[str],
    property: str,
    ids: Sequence[str],
    names: Sequence[Names],
    unit: str | None,
) -> Labels:
    paths = [table for table in tables if isinstance(table, Path)]
    with _undamaged(*paths):
        found, values, stated = read_tables(tables, levels, property, ids, names, unit)
    with about(*paths):
        return Labels.from_array(values, found, unit=stated)


def _stored(
    data: Dataset, levels: list[str], property: str | None, unit: str | None, forces: bool, stated: Stated
) -> Dataset:
    data = narrowed(data, levels, property, None if stated else unit)
    if forces and not any(found.force_mask.any() for found in data.labels.values()):
        raise MfjaxError("These labels were stored without forces. Ask for none.")
    if not stated:
        return data
    data = narrowed(data, [], data.property_name(property), None) if unit else data
    return replace(data, labels={name: restated(found, stated, unit) for name, found in data.labels.items()})


def as_dataset(source: Source) -> Dataset:
    """A dataset as it is, and else what `read` gives with no options."""
    return source if isinstance(source, Dataset) else read(source)


def _path(source: object) -> Path | None:
    if not isinstance(source, str | PathLike):
        return None
    if not Path(source).exists():
        raise MfjaxError(f"{source} is not a file. Check the path.")
    return Path(source)


@contextmanager
def _undamaged(*paths: Path | None) -> Generator[None, None, None]:
    """Turn whatever a library raises for a damaged file into a refusal that names it."""
    try:
        yield
    except _DAMAGE as error:
        if not any(paths) or isinstance(error, MfjaxError):
            raise
        raise MfjaxError(
            f"{' or '.join(map(str, paths))}: It is damaged, or not what its name says ({error}). "
            "Save or fetch it again."
        ) from error


def _read_whole(path: Path) -> Dataset | None:
    """The dataset in a file that brings its own levels and properties, and None for any other file."""
    if files := qemfi_files(path):
        return read_qemfi(files)
    if path.is_dir():
        return None
    if path.suffix.lower() == ".db" or is_sqlite(path):
        return None if _is_ase_database(path) else read_database(path)
    if journal_of(path).exists():
        warnings.warn(
            f"{path} lacks the last jobs of a labelling run. Let that end, or run it again.", stacklevel=3
        )
    return read_store(path) if path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path) else None


def _read_outputs(path: Path, levels: Sequence[str], has_tables: bool) -> Dataset | None:
    """Other programs' outputs. None if there are none, or if the xyz files beside them are meant."""
    with _undamaged(path), about(path if is_collection(path) else None):
        outputs = Outputs(path)
        if not outputs.files or (outputs.has_xyz and (has_tables or _has_keys(path, levels))):
            return None
        if outputs.has_xyz and not levels and (outputs.has_own_xyz or not can_read()):
            warnings.warn(
                f"The xyz files in {path} are read, and not outputs such as {outputs.files[0]}. To read "
                "those, name their levels or folders with --levels or levels=.",
                stacklevel=4,
            )
            return None
        return outputs.read([] if has_tables else levels)


def _has_keys(path: Path, levels: Sequence[str]) -> bool:
    with suppress(MfjaxError):
        return bool(levels) and ParsedFrames(_blocks(path)).has_keys(levels)
    return False


def _is_ase_database(path: Path) -> bool:
    """MD17's Hamiltonians are in ASE databases too, and have a reader of their own."""
    with connect(path) as connection:
        if not {"systems", "keys"} <= set(table_names(connection)):
            return False
        first = connection.execute(
            "SELECT instr(CAST(data AS BLOB), CAST('hamiltonian' AS BLOB)) FROM systems LIMIT 1"
        )
        return not any(place for (place,) in first)


def _blocks(path: Path) -> Iterator[Block]:
    suffix = path.suffix.lower()
    if is_collection(path):
        yield from read_collection(path)
    elif suffix in (".npz", ".traj") or is_sqlite(path):
        yield from {".npz": read_npz, ".traj": read_trajectory}.get(suffix, read_ase_database)(path)
    else:
        stream: Any = open_with_compression(str(path), "rb")
        with TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
            yield from _text_blocks(text, {suffix.lower() for suffix in path.suffixes[-2:]})


def _text_blocks(text: Any, suffixes: set[str]) -> Iterator[Block]:
    if suffixes & {".xyz", ".extxyz"}:
        return read_xyz(text)
    if suffixes & {".sdf", ".mol"}:
        return read_sdf(text)
    start = text.buffer.peek(4096).decode("utf-8-sig", "replace").strip().splitlines()
    if start and not start[0].strip().isdecimal():
        raise MfjaxError(f"It is in no known format. {READABLE}")
    return read_xyz(text)


def read_database(
    path: str | Path,
    *,
    part: str | None = None,
    split: str | None = None,
    auxbasis: str | None = None,
    method: str | None = None,
) -> Dataset:
    """A database of either kind, or one `part` of its official split. The other options are QH9's.

    Other programs' outputs bring their levels as a database does, so they may stand in for one.
    """
    if Path(path).exists() and not (part or split or auxbasis or method or is_sqlite(Path(path))):
        with _undamaged(Path(path)), about(path):
            if (outputs := Outputs(Path(path))).files:
                return outputs.read([])
    with connect(path) as connection:
        tables = table_names(connection)
        if not {"data", "systems"} & set(tables):
            raise MfjaxError(
                "This SQLite file is neither a QH9 database nor one of MD17 Hamiltonians. "
                "Build a Dataset from its arrays instead."
            )
        if part not in (None, "train", "validation", "test"):
            raise MfjaxError(f"A split has no part {part!r}. Choose train, validation or test.")
        if "systems" in tables and (split or auxbasis or method):
            raise MfjaxError("Only QH9 takes a split's name, an auxiliary basis or a method. Leave them out.")
        if "systems" not in tables and (part is None) != (split is None):
            raise MfjaxError("Name both the split and its part, such as id and train.")
    if "systems" in tables:
        return read_schnorb(path, rows=schnorb_split(path)[part] if part else None)
    rows = qh9_split(path, split)[part] if split and part else None
    return read_qh9(path, rows=rows, auxbasis=auxbasis, method=method)


def narrowed(data: Dataset, levels: list[str], property: str | None, unit: str | None) -> Dataset:
    """What `read` keeps of a stored dataset."""
    if not (levels or property or unit):
        return data
    name = data.property_name(property)
    labels = data.labels[name].at(levels) if levels else data.labels[name]
    return data.without_labels().with_labels(name, labels.to(unit))
