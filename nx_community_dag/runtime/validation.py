"""Parameter checks whose errors name the parameter and its value."""

import itertools
import math
import numbers
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp


def check_count(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return `value` as an int, if it is an integer from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not minimum <= int(value) <= maximum:
        bounds = (
            f"at least {minimum}" if maximum == math.inf else f"between {minimum} and {maximum}"
        )
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return int(value)


def check_number(name: str, value: object, *, positive: bool = False) -> float:
    """Return `value` as a float, if it is finite and non-negative (non-zero, if `positive`)."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (positive and number == 0):
        bound = "above 0" if positive else "at least 0"
        raise ValueError(f"{name} must be finite and {bound}, not {value}")
    return number


def check_fraction(name: str, value: object) -> float:
    """Return `value` as a float, if it is strictly between 0 and 1."""
    if (number := check_number(name, value, positive=True)) >= 1:
        raise ValueError(f"{name} must be below 1, not {value}")
    return number


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool, if it is one or 0 or 1. The string "False" would be truthy."""
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `ValueError` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {format_items(choices)}, not {value!r}")


def check_ordered(name: str, value: object) -> None:
    """Raise `TypeError` if `value` is a set, whose iteration order is arbitrary."""
    if isinstance(value, set | frozenset):
        raise TypeError(f"the order of {name} matters, so it must be a list or a tuple, not a set")


def check_unique(name: str, items: Iterable[object]) -> None:
    """Raise `ValueError` if `items` contains duplicates."""
    if duplicates := [item for item, count in Counter(items).items() if count > 1]:
        raise ValueError(f"{name} must be unique, but {format_items(duplicates)} are repeated")


def format_items(items: Collection[object], max_count: int = 10) -> str:
    """Return the first `max_count` of `items` as text for an error message."""
    text = ", ".join(map(repr, itertools.islice(items, max_count)))
    return text if len(items) <= max_count else f"{text} and {len(items) - max_count} more"


def copy_sparse_array(name: str, matrix: Any) -> sp.csr_array:
    """Return a float64 CSR copy of a SciPy sparse `matrix`, after checking its index arrays.

    SciPy's constructors skip that check, and its conversions then write out of bounds.
    """
    if not sp.issparse(matrix) or matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a SciPy sparse array of real numbers")
    try:
        copy = matrix.copy()
        copy = copy.tocsr() if copy.format == "lil" else copy
        if copy.format in ("csr", "csc", "bsr"):
            if (np.diff(copy.indptr) < 0).any():  # check_format skips this if nnz is 0
                raise ValueError("indptr must be non-decreasing")
            copy.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse array: {error}") from None
    # Convert first, so that duplicate entries of a narrow dtype cannot overflow in their sum.
    result = sp.csr_array(copy.astype(np.float64, copy=False))
    result.sum_duplicates()
    return result
