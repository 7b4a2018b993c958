"""Numbers as people and programs write them."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from mfjax.errors import MfjaxError

_GAPS = {"", "nan", "na", "n/a", "#n/a", "none", "null", "-", "–", "—"}
_NUMBER = re.compile(r"[+-]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)([de][+-]?\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}([de].*)?")
_SWAP_MARKS = str.maketrans(",.", ".,")


def parse_numbers(
    cells: Sequence[str], place: Callable[[int], str], *, decimal_comma: bool = False
) -> Float[np.ndarray, " cells"]:
    """Numbers from text, NaN for a gap. Any other text is refused, with the `place` of its row named."""
    texts = [unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-") for cell in cells]
    numbers = list(map(plain_number, texts))
    # One value like 1,23 or 0,234 shows that the comma in 1,234 is a decimal mark too.
    if any("," in text and (decimal_comma or not _AMBIGUOUS.fullmatch(text)) for text in texts):
        swapped = [plain_number(text.translate(_SWAP_MARKS)) for text in texts]
        numbers = min(numbers, swapped, key=lambda reading: reading.count(None))
    for row, number in enumerate(numbers):
        if number is None and texts[row] not in _GAPS:
            raise MfjaxError(
                f"{cells[row]!r} at {place(row)} is not a plain number. "
                "Write it like -1234.5, or leave it empty."
            )
    return np.array(numbers, dtype=np.float64)


def plain_number(text: str) -> float | None:
    """A number with a decimal point, perhaps with grouped thousands or Fortran's exponent, 1.0d-3."""
    if not _NUMBER.fullmatch(text) or _AMBIGUOUS.fullmatch(text):
        return None
    return float(re.sub("[, ']", "", text).replace("d", "e"))
