"""Columns of objects as numbers or as factors, with errors for text that is neither."""

import datetime
import numbers
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ...runtime.labels import is_missing
from ...runtime.types import Array, Node
from .readers import EncodedColumn

MAX_COVARIATE_LEVELS = 2_000
MAX_NODE_LEVELS = 100
_NUMBER = r"[-+\u2212(]?\s*[$€£¥]?\s*[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?"
_NUMBER_TEXT = re.compile(rf"'?{_NUMBER}\s*[%$€£¥]?[-)]?", re.IGNORECASE)
_QUANTITY_TEXT = re.compile(rf"{_NUMBER}\s*(?P<unit>[^\W\d]{{1,4}}|°\w?)", re.IGNORECASE)
_DATE_TEXT = re.compile(
    r"(\d{1,4}[-/. ](\d{1,2}|[a-z]{3,9})[-/. ]\d{1,4}|[a-z]{3,9} \d{1,2}, \d{4}|\d{1,2}:\d\d)\b.*"
    r"|\d{4}-\d\d-\d\dT.*",
    re.IGNORECASE,
)
_MISSING_TEXT = re.compile(
    r"[-\u2013\u2014.?*]+|#?n\W?a\.?|nan|null|missing|#[\w/]+[!?]|#n/\w", re.IGNORECASE
)
_TEMPORAL_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Factor(NamedTuple):
    """A text or categorical column."""

    codes: Array  # each row's index into levels, or -1 if it is missing
    levels: tuple[str, ...]
    is_ordered: bool = False


def convert_column(name: Node, column: EncodedColumn, is_covariate: bool) -> Array | Factor:
    """Return `column` as floats if its values are numbers or missing, else as a factor."""
    is_used = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:] > 0
    values = {
        code: value
        for code, value in enumerate(column.values)
        if is_used[code] and not _is_blank(value)
    }
    if not column.is_categorical and all(map(_is_number, values.values())):
        floats = np.full(len(column.values) + 1, np.nan)
        floats[list(values)] = list(map(float, values.values()))
        return floats[column.codes]
    labels = {code: str(value) for code, value in values.items()}
    levels = list(dict.fromkeys(labels.values()))
    levels = levels if column.is_ordered else sorted(levels)
    index, codes = {level: i for i, level in enumerate(levels)}, np.full(len(column.values) + 1, -1)
    codes[list(labels)] = [index[label] for label in labels.values()]
    factor = Factor(codes.astype(np.int32)[column.codes], tuple(levels), column.is_ordered)
    if not is_covariate and not column.is_categorical:
        _check_text_is_categorical(name, factor, list(values.values()))
    check_levels(name, levels, MAX_COVARIATE_LEVELS if is_covariate else MAX_NODE_LEVELS)
    return factor


def check_levels(name: Node, levels: Sequence[str], max_count: int = MAX_COVARIATE_LEVELS) -> None:
    """Raise `ValueError` for more than `max_count` levels, or for two that may be one misspelt."""
    if len(levels) > max_count:
        raise ValueError(
            f"column {name!r} has {len(levels):,} levels; the limit is {MAX_NODE_LEVELS} for a "
            f"node and {MAX_COVARIATE_LEVELS:,} in covariates=. Drop it if it is an identifier or "
            "free text, or group its levels"
        )
    spellings: dict[str, str] = {}
    for level in levels:
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        if spellings.setdefault(key, level) != level:
            raise ValueError(
                f"column {name!r} has the levels {spellings[key]!a} and {level!a}. Spell them "
                "identically if they are one level, or rename one if they are two"
            )


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | Decimal | np.bool_) and not isinstance(
        value, np.timedelta64
    )


def _check_text_is_categorical(name: Node, factor: Factor, values: list[Any]) -> None:
    """Raise `ValueError` if the levels are dates, numbers, missing-value codes or identifiers."""
    counts = np.bincount(factor.codes + 1)[1:]
    cells = [level.strip() for level in factor.levels]

    for separator in ";\t|":
        if separator in str(name) and separator in cells[len(cells) // 2]:
            raise ValueError(
                f"column {name!r} contains several columns; read the file with sep={separator!r}"
            )

    def is_prevalent(pattern: re.Pattern[str]) -> bool:
        matches = np.array([pattern.fullmatch(cell) is not None for cell in cells])
        return bool(matches.mean() >= 0.5 or counts[matches].sum() >= counts.sum() / 2)

    if any(isinstance(value, _TEMPORAL_TYPES) for value in values) or is_prevalent(_DATE_TEXT):
        raise ValueError(
            f"column {name!r} contains dates or times, such as {cells[0][:40]!r}. Drop it, convert "
            "it to a number, or name it in covariates= if it marks batches"
        )
    units = {match and match["unit"] for match in map(_QUANTITY_TEXT.fullmatch, cells)}
    if is_prevalent(_NUMBER_TEXT) or (len(cells) > 2 and len(units) == 1 and None not in units):
        example = min(
            cells, key=lambda cell: bool(re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", cell))
        )
        raise ValueError(
            f"column {name!r} contains numbers as text, such as {example[:40]!r}. Read it with the "
            "right decimal=, thousands= and na_values=, or give it the dtype 'category' if the "
            "values are labels"
        )
    if markers := list(filter(_MISSING_TEXT.fullmatch, cells)):
        raise ValueError(
            f"column {name!r} contains {markers[0]!r}, which may be a level or a missing value. "
            "Read it with na_values=, or give it the dtype 'category' to keep it as a level"
        )
    if len(cells) > max(counts.sum() / 2, 2):
        raise ValueError(
            f"column {name!r} has {len(cells):,} different values in {counts.sum():,} rows, like "
            "an identifier or free text; drop it, or make it the index"
        )
