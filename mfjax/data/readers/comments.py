"""What the comment line of an xyz frame says: extxyz's pairs, and what other programs write there."""

import re
from contextlib import suppress
from functools import lru_cache
from string import ascii_letters, digits

from ase.io.extxyz import key_val_str_to_dict

from mfjax.data.readers.periodicity import CELL_NAMES, Cell, cell_from
from mfjax.data.units import length_factor
from mfjax.errors import MfjaxError
from mfjax.names import name_key

# ASE splits the pairs, but would also turn the id 007 into the number 7. So it is shown letters and digits
# as private-use characters, in which it sees neither numbers nor syntax.
_HIDE = {ord(char): 0xF0000 + ord(char) for char in ascii_letters + digits + "\"'[]{}\\"}
_HIDE_WORDS = {code: hidden for code, hidden in _HIDE.items() if chr(code).isalnum()}
_SHOW = {hidden: code for code, hidden in _HIDE.items()}
# What people type and ASE would misread: each has a group. Quoted or escaped text has none, and stays.
_TYPED = re.compile(
    r"""
      "(?:\\.|[^"\\])*" | '(?<![^\s=]')(?:\\.|[^'\\])+'
    | ,(?=\s|$|\w+=)(?P<comma>) | ;(?=\s|$|\w+=)(?P<semicolon>)
    | =(?: =+(?!\S) | \s*(?:""|'')(?!\S)
         | (?<=\S=)(?=\s+[^\s="']+\s*=) | (?=\s+[^\s="']+\s+=) | \s*$ )(?P<empty>)
    | '(?P<apostrophe>) | "(?P<inches>) | \\.
    | \[(?:\d*[A-Za-z][\w@+:-]*\]|(?!.*\]))(?P<smiles>) | \{(?!.*\})(?P<brace>)
    """,
    re.VERBOSE,
)
_BACKSLASH = re.compile(r"(\\\\)|\\(?=[\w(])")  # of a SMILES or a Windows path, which escapes nothing
# ASE's parser is a loop over characters, and slow. Words and pairs like these can be read in one way only.
_WORD = r"""[^\s="'\\\[{]++"""
_VALUE = rf"""{_WORD}(?:={_WORD})*+|"[^"\\]++\""""
_PAIR = re.compile(rf"({_WORD})(?:\s*+=\s*+({_VALUE}))?")
_ONLY_PAIRS = re.compile(rf"\s*+(?:{_WORD}(?:\s*+=\s*+(?:{_VALUE}))?(?:\s++|$))*+")

_DECIMAL = r"[-+]?\d*\.\d+(?:[dDeE][-+]?\d+)?"
_COLON_PAIR = re.compile(r"\b([A-Za-z]\w*): *([-+]?\.?\d\S*?)[,;]?(?!\S)")  # as in xtb's "energy: -5.07"
# A lone number (CREST), a negative one before words (TeraChem), or one after its name (ORCA, geomeTRIC).
_ENERGY = re.compile(
    rf"(?:^\s*(?=-|\S+\s*$)|\b(?:E|(?i:energy|scf done:?))\s+)({_DECIMAL})(?!\S)(?!\s+[-+]?\.?\d)"
)
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|(?<==)'(?:\\.|[^'\\])*'""")
_UNIT_AFTER = re.compile(  # Au is gold
    r" (?<=\d ) *[(\[]?(au|AU|(?i:a\.u\.?|hartrees?|eh|ha|m?ev|ry|rydbergs?"
    r"|(?:kcal|kj)(?:/mole?)?|cm-1|debye))[)\]]?[,;.]?(?!\S|\s*=)"
)
_IN_BOHR = re.compile(
    r"^\W*(?:in\W+)?bohrs?(?=\s*(?:$|[,;.)\]]|\w+\s*[=:]))"
    r"|\b(?:coordinates|coords|positions|geometry|units?)\W+(?:in\W+)?bohrs?\b(?!/|\W*(?:to|into)\b|\s*->)"
)
_IN_DOUBT = re.compile(r"(?<![\w=/])(?:[aå]ng(?:str\w+)?|å|convert\w*|original\w*|was|were|not)\b")
_CELL = re.compile(
    r"\b(?:cell|lattice|box)(?:[(\[{](abcabc|h|genh)[)\]}])?\s*[:=]?"
    r"((?:\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?!\S)){3,})"
)
_IPI_UNIT = re.compile(r"\b(\w++)\{(\w*)\}")
_IPI_POSITIONS = ("positions", "position", "x_centroid", "x_centroid_even", "x_centroid_odd")
_IPI_OTHERS = re.compile(r"forces?(_\w+)?|velocities|momenta|[fvp]_centroid")


def read_comment(comment: str) -> tuple[dict[str, str], str, Cell | None]:
    """The keys as text, the layout of the atoms' lines, and any cell, in the unit of the positions."""
    keys = split_pairs(comment) if "=" in comment else {}
    if keys:  # A quoted value says nothing about the frame's units or cell.
        comment = _QUOTED.sub('""', comment)
    lowered = comment.lower()
    if not keys:
        keys = dict(_COLON_PAIR.findall(comment))
        if (energy := _ENERGY.search(comment)) and "energy" not in map(str.lower, keys):
            keys["energy"] = energy[1]
    for unit in _UNIT_AFTER.finditer(comment):
        number = re.split(r"[\s=:]", comment[: unit.start()])[-1]
        keys |= {f"{key}_unit": unit[1] for key, text in keys.items() if text == number}
    if "bohr" in lowered and _IN_BOHR.search(lowered) and "lengthunit" not in map(name_key, keys):
        if _IN_DOUBT.search(lowered):
            raise MfjaxError(
                "its comment leaves open whether the positions are in bohr. "
                "Say only 'coordinates in bohr' or 'coordinates in angstrom'."
            )
        keys["length_unit"] = "bohr"
    units = _ipi_units(lowered) if "{" in comment else {}
    if "positions" in units:
        keys["length_unit"] = units["positions"]

    roles = {role: key for key in keys if (role := _role(key))}
    layout, pbc, lattice = (keys.pop(roles.get(role, ""), "") for role in ("properties", "pbc", "lattice"))
    cell = None
    if "cell" in roles and not lattice:
        with suppress(ValueError):  # a key `box` or `cell` may mean something else
            cell = _cell(keys[roles["cell"]], pbc)
    has_word = "cell" in lowered or "box" in lowered or "lattice" in lowered
    if cell is None and not lattice and has_word and (found := _CELL.search(lowered)):
        own = units.get("positions", "Ang")
        cell = _cell_in_words(found[1], found[2], pbc, units.get("cell", own), own)
    if cell is None and (lattice or pbc):
        cell = _cell(lattice, pbc)
    return keys, layout, cell


def split_pairs(comment: str) -> dict[str, str]:
    """The `key=value` pairs as ASE splits them, with the values left as text."""
    if "\\" in comment:
        comment = _BACKSLASH.sub(lambda found: found[1] or found[0].translate(_HIDE), comment)
    tidy = _TYPED.sub(_tidied, comment)
    if _ONLY_PAIRS.fullmatch(tidy):
        pairs = {key: value.strip('"') for key, value in _PAIR.findall(tidy) if value}
        if tidy.isascii():
            return pairs
    else:
        # ASE fails on a line that starts with "=", so a word goes first.
        parsed = key_val_str_to_dict(f"_ {tidy}".translate(_HIDE_WORDS))
        pairs = {key: value for key, value in parsed.items() if key.strip("_") and isinstance(value, str)}
    return {key.translate(_SHOW): value.translate(_SHOW) for key, value in pairs.items()}


def _tidied(match: re.Match[str]) -> str:
    if match.lastgroup:
        return " " if match.lastgroup in ("comma", "semicolon", "empty") else match[0].translate(_HIDE)
    return match[0]


@lru_cache(maxsize=1024)
def _role(key: str) -> str:
    name = name_key(key)
    if name in ("properties", "pbc", "lattice"):
        return name
    return "cell" if name in CELL_NAMES else ""


@lru_cache(maxsize=64)
def _cell(lengths: str, pbc: str) -> Cell | None:
    flags = [word in ("t", "true", "1") for word in re.findall(r"\b(?:t|f|true|false|1|0)\b", pbc.lower())]
    if len(flags) != len(_items(pbc)):
        raise ValueError(f"{pbc!r} is not like 'T T F'")
    return cell_from([float(item) for item in _items(lengths)], flags or None)


def _items(text: str) -> list[str]:
    return re.findall(r"[^\s,\[\]()]+", text)


@lru_cache(maxsize=64)
def _cell_in_words(kind: str | None, numbers: str, pbc: str, unit: str, target: str) -> Cell | None:
    """i-PI's `CELL(abcABC): 9 9 9 90 90 90` and the plainer `box: 9 9 9`, from `unit` into `target`."""
    if len(numbers.split()) not in (3, 6, 9) or not (cell := _cell(numbers, pbc)):
        return None
    vectors = cell.matrix * length_factor(unit) / length_factor(target)
    return cell_from(vectors.T if kind == "h" else vectors, cell.periodic)


def _ipi_units(comment: str) -> dict[str, str]:
    """From i-PI's `positions{atomic_unit} cell{angstrom}`, in which no unit means the atomic one."""
    units = {}
    for name, unit in _IPI_UNIT.findall(comment):
        if _IPI_OTHERS.fullmatch(name):
            raise MfjaxError(f"its columns are {name}, not positions. Give i-PI's file of positions.")
        units["positions" if name in _IPI_POSITIONS else name] = unit or "bohr"
    return units
