"""Read text as numbers, with a decimal point or a decimal comma, and with grouped thousands.

Only one form is ambiguous: 1.234 or 1,234. Its mark is a decimal mark if another value, such as
0,5, shows it as one. It groups thousands if another value, such as 1,234.5, shows that. So does 940
beside it, since a column with three decimals would have 940,000.

An amount is read as the number in it, and a percentage as a fraction: 12.5% is 0.125.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.columns import EXACT_LIMIT
from gbdt_gpu.data.table.text import amounts
from gbdt_gpu.data.table.text.agreement import only_unit
from gbdt_gpu.data.table.text.texts import (
    PROBE_SIZE,
    Survey,
    TextError,
    cast,
    count,
    first,
    matching,
    shown_in,
)
from gbdt_gpu.data.table.units import PERCENT

_LONG_INTEGER = r"^[-+]?\d{16,}(\.0*)?$"
_EXACT_TYPES = pa.uint64(), pa.decimal256(76, 0), pa.decimal256(76, 30)
_OTHER = {".": ",", ",": "."}
_GAP = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019]"
_SIGN, _LEAD, _EXPONENT = "^[-+\N{MINUS SIGN}]?", r"[1-9]\d{0,2}", r"([eE][+-]?\d+)"


def _patterns(mark: str) -> tuple[str, str, str]:
    """Any number with this decimal mark; one that shows it as such; one that it groups."""
    point, other = f"[{mark}]", f"[{_OTHER[mark]}]"
    grouped = rf"{_LEAD}(({other}\d{{3}})+|({_GAP}\d{{3}})+)"
    number = rf"(\d+({point}\d*)?|{point}\d+){_EXPONENT}?|{grouped}({point}\d*)?|(?i:inf|infinity)"
    decimal = rf"(0\d*|\d{{4,}}|{grouped})?{point}\d+|\d+{point}(\d\d?|\d{{4,}}|\d+{_EXPONENT})"
    group = rf"{point}\d{{3}}"
    several = f"({group}){{2,}}"
    if mark == ".":  # four parts that could be an IP address show nothing
        no_octet = r"\.([03-9]\d\d|2[6-9]\d)"
        several = (
            f"({group}){{2}}|({group}){{4,}}|{no_octet}({group})+|({group})+{no_octet}({group})*"
        )
    groups = rf"{_LEAD}({several}|({group})+{other}\d+)"
    shows_decimal = f"{amounts.BEFORE}({decimal}){amounts.AFTER}"
    shows_groups = f"{amounts.BEFORE}{groups}{amounts.AFTER}"
    if mark == ",":
        shows_groups += f"|{amounts.ENGLISH_THOUSANDS}"
    return f"{_SIGN}({number})$", shows_decimal, shows_groups


_NUMBER = {mark: _patterns(mark)[0] for mark in _OTHER}
_SIGNS = {
    f"{role} {mark}": pattern
    for mark in _OTHER
    for role, pattern in zip(("decimal", "groups"), _patterns(mark)[1:], strict=True)
}
_DOUBTFUL = {mark: rf"{_SIGN}{_LEAD}[{mark}]\d{{3}}$" for mark in _OTHER}
# Where decimal commas are usual, it takes so many numbers to rule out decimals without their last
# zeros, of which one in ten would be shorter.
_MANY_WITHOUT_CUSTOM = 50
_BOOLEANS = pa.array(["false", "true"])
# Outside a text file, as between tabs, nothing speaks for either decimal mark.
NO_SEPARATOR = {"\t"}


def _ambiguity(row: int) -> TextError:
    remedy = "pass --decimal point or --decimal comma"
    return TextError(row, "could be thousands or decimals", remedy)


def _read_by_arrow(texts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The numbers, if Arrow reads them all. Floats come first, or 0x1F would be an integer."""
    floats = cast(texts, pa.float64())
    if floats is None:
        return None
    is_whole = not pc.any(pc.not_equal(floats, pc.floor(floats))).as_py()
    if is_whole and (integers := cast(texts, pa.int64())) is not None:
        return integers
    is_large = (pc.max(pc.abs(floats)).as_py() or 0) >= EXACT_LIMIT
    if is_large and first(matching(texts, _LONG_INTEGER)) is not None:
        for kind in _EXACT_TYPES:
            if (exact := cast(texts, kind)) is not None:
                return exact
    return floats


def _read_percentages(texts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """An exponent gives the float nearest to the fraction, which a division by 100 may not."""
    return cast(pc.replace_substring_regex(texts, r"^([^eE]*\d[.]?)$", r"\1e-2"), pa.float64())


def are_numbers(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """With either decimal mark."""
    return matching(texts, "|".join(_NUMBER.values()))


def are_booleans(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.ascii_lower(texts), _BOOLEANS)


def read_booleans(texts: pa.ChunkedArray, error: TextError) -> pa.ChunkedArray:
    """For values that raised `error` as numbers. It stands, unless most are `true` or `false`."""
    truth = pc.index_in(pc.ascii_lower(texts), _BOOLEANS)
    if truth.null_count == texts.null_count:
        return truth.cast(pa.bool_())
    if truth[error.row].is_valid and 2 * (len(texts) - truth.null_count) > len(texts):
        raise TextError(first(pc.and_(truth.is_null(), texts.is_valid())) or 0) from None
    raise error


def trained_mark(styles: Mapping[str, str], name: str) -> str | None:
    """A column's decimal mark in training. One that had only integers goes with the others."""
    marks = ({styles[name]} if name in styles else set(styles.values())) & _OTHER.keys()
    return marks.pop() if len(marks) == 1 else None


def _decided(mark: str, shown: set[str]) -> str | None:
    """The decimal mark, if the signs give `mark` exactly one role."""
    is_decimal, groups = f"decimal {mark}" in shown, f"groups {mark}" in shown
    return None if is_decimal == groups else mark if is_decimal else _OTHER[mark]


def _only_large_ones_have(mark: str, texts: pa.ChunkedArray, least: int) -> bool:
    """Whether integers below 1000 stand beside at least so many like 27,965, and nothing else."""
    distinct = pc.unique(texts).drop_null()
    n_marked = count(matching(distinct, _DOUBTFUL[mark]))
    n_small = count(matching(distinct, rf"{_SIGN}\d{{1,3}}$"))
    return n_small > 0 and n_marked >= least and n_small + n_marked == len(distinct)


def _settle(mark: str, texts: pa.ChunkedArray, separators: set[str], survey: Survey) -> str | None:
    if decided := _decided(mark, shown_in(texts, _SIGNS)):
        return decided
    shown = survey(_SIGNS)
    if mark == "." and ";" not in separators and "decimal ," not in shown:
        return "."
    if f"decimal {mark}" in shown or f"groups {mark}" in shown:
        return _decided(mark, shown)
    least = _MANY_WITHOUT_CUSTOM if mark == "." or ";" in separators else 1
    return _OTHER[mark] if _only_large_ones_have(mark, texts, least) else None


def _doubtful_mark(texts: pa.ChunkedArray, separators: set[str], survey: Survey) -> str | None:
    """The decimal mark of a column with ambiguous values, or None if any would do."""
    chosen = "." if separators <= {","} else None
    for mark in "," if chosen else ".,":
        if (row := first(matching(texts, _DOUBTFUL[mark]))) is None:
            continue
        decided = _settle(mark, texts, separators, survey)
        if decided is None or chosen not in (None, decided):
            raise _ambiguity(row)
        chosen = decided
    return chosen


def _are_unambiguous(texts: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
    sign = {"decimal .": _SIGNS["decimal ."]}
    return pa.types.is_integer(numbers.type) or bool(shown_in(texts[:PROBE_SIZE], sign))


def _misfits(texts: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    return pc.invert(matching(texts, _NUMBER[mark]))


def _refuse_unshown_point(texts: pa.ChunkedArray, survey: Survey) -> None:
    """Between commas 1.234 has decimals by custom, but in training it was thousands."""
    row = first(matching(texts, _DOUBTFUL["."]))
    if row is not None and "decimal ." not in (shown_in(texts, _SIGNS) or survey(_SIGNS)):
        raise _ambiguity(row)


class Numbers(NamedTuple):
    values: pa.ChunkedArray
    decided: str | None  # the decimal mark, if one was given or had to be decided
    shown: str | None  # that, or the only one that suits the values if Arrow cannot read them


def _read_plain(
    texts: pa.ChunkedArray,
    mark: str | None,
    separators: set[str],
    survey: Survey,
    trained: str | None,
    convert: Callable[[pa.ChunkedArray], pa.ChunkedArray | None] = _read_by_arrow,
) -> Numbers:
    def with_training(signs: Mapping[str, str]) -> set[str]:
        known = {f"decimal {trained}", f"groups {_OTHER[trained]}"} if trained else set()
        return survey(signs) | known

    if trained == "," and not mark and separators <= {","}:
        _refuse_unshown_point(texts, survey)
    direct = None if mark == "," else convert(texts)
    if direct is not None and (mark or separators <= {","} or _are_unambiguous(texts, direct)):
        return Numbers(direct, mark, mark)
    for probe in (texts[:PROBE_SIZE], texts):  # a column of words is found out early
        misfits = {candidate: _misfits(probe, candidate) for candidate in _OTHER}
        if (row := first(pc.and_(misfits["."], misfits[","]))) is not None:
            raise TextError(row)
    shown = mark = mark or _doubtful_mark(texts, separators, with_training)
    if shown is None:
        commas, points = count(misfits["."]), count(misfits[","])
        shown = None if commas == points else "," if commas > points else "."
    used = shown or "."
    if (row := first(misfits[used])) is not None:
        word = "comma" if used == "." else "point"
        remedy = f"correct it, or if the whole file is written so, pass --decimal {word}"
        raise TextError(row, f"is a number only with a decimal {word}", remedy)
    texts = pc.replace_substring_regex(texts, f"^[+]|[{_OTHER[used]}]|{_GAP}", "")
    texts = pc.replace_substring(pc.replace_substring(texts, "\N{MINUS SIGN}", "-"), ",", ".")
    numbers = convert(texts)
    assert numbers is not None
    return Numbers(numbers, mark, shown if direct is None else mark)


def _read_amounts(
    texts: pa.ChunkedArray,
    mark: str | None,
    separators: set[str],
    survey: Survey,
    trained: str | None,
) -> Numbers:
    plain = amounts.as_plain_numbers(texts)
    if (row := first(pc.invert(are_numbers(plain)))) is not None:
        raise TextError(row)
    unit = only_unit(texts)

    def with_currency(signs: Mapping[str, str]) -> set[str]:
        return shown_in(texts, signs) or survey(signs)

    # With a unit, "1,2" is no list. And money rarely has three decimals, so 1.234 € is in doubt.
    if unit:
        separators = separators | (NO_SEPARATOR if unit == PERCENT else {";"})
    convert = _read_percentages if unit == PERCENT else _read_by_arrow
    numbers = _read_plain(plain, mark, separators, with_currency, trained, convert)
    shows_point = not numbers.shown and count(matching(plain, r"[.]"))
    return numbers._replace(shown=".") if shows_point else numbers


def read_numbers(
    texts: pa.ChunkedArray,
    mark: str | None,
    separators: set[str],
    survey: Survey,
    trained: str | None = None,
) -> Numbers:
    """The `trained` decimal mark settles what the file does not, and is one more sign otherwise.

    Between commas, a decimal comma must be asked for: "1,2" is more often a list.
    """
    try:
        return _read_plain(texts, mark, separators, survey, trained)
    except TextError as error:
        if not count(amounts.are_amounts(texts[error.row : error.row + 1])):
            raise
    return _read_amounts(texts, mark, separators, survey, trained)
