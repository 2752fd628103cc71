"""Find the number in an amount: 12.5%, -$1,200.50, 1.200,50 € or an accountant's (1,200)."""

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text.texts import matching

_LETTERED = (
    *("USD", "EUR", "GBP", "CHF", "JPY", "CNY", "RMB", "INR", "CAD", "AUD", "NZD", "HKD", "SGD"),
    *("SEK", "NOK", "DKK", "PLN", "CZK", "HUF", "BRL", "MXN", "ZAR", "KRW", "RUB", "TRY"),
    *("AED", "SAR", "ILS", "EGP", "NGN", "PKR", "THB", "IDR", "MYR", "VND", "TWD", "RON", "UAH"),
    *(r"kr\.?", r"Rs\.?", r"Rp\.?", "zł", "Kč", "円", "元"),
)
CURRENCY = rf"({'|'.join(_LETTERED)}|[A-Z]{{0,3}}\$|CN¥|JP¥|\p{{Sc}})"
_UNIT = rf"({CURRENCY}|[%\x{{ff05}}])"
_MINUS = r"[-\x{2212}\x{2013}]"
_SIGN = rf"(\+|{_MINUS})"
# `numerals` judges the marks between the digits.
_DIGITS = r"[.,]?\d([\d.,'\x{2019}\pZ]*\d)?"
# 5,- is five with no cents.
_NO_CENTS = rf"[.,]{_MINUS}{{1,2}}"


def _form(*parts: str) -> str:
    return r"\pZ*".join(parts)


_FORMS = (
    _form(f"{_SIGN}?", _UNIT, _DIGITS),
    _form(_UNIT, _SIGN, _DIGITS),
    _form(f"{_SIGN}?", _DIGITS, _UNIT),
    _form(CURRENCY, _DIGITS + _MINUS),
    _form(_DIGITS + _MINUS, _UNIT),
    # Ledgers write 1309.31-. Without decimals, 2- may be a grade.
    rf"{_DIGITS}[.,]\d+{_MINUS}",
    _form(_DIGITS, _UNIT + _MINUS),
    _form(f"{_SIGN}?", CURRENCY, _DIGITS + _NO_CENTS),
    _form(f"{_SIGN}?", _DIGITS + _NO_CENTS, CURRENCY),
    _form(r"\(", f"{_UNIT}?", _DIGITS, r"\)"),
    _form(r"\(", _DIGITS, _UNIT, r"\)"),
    _form(_UNIT, r"\(", _DIGITS, r"\)"),
    _form(r"\(", _DIGITS, r"\)", _UNIT),
    # A spreadsheet's accounting format writes zero as a dash.
    _form(CURRENCY, _MINUS),
    _form(_MINUS, CURRENCY),
)
_AMOUNT = f"^({'|'.join(_FORMS)})$"
_AROUND_THE_DIGITS = rf"{_UNIT}|{_SIGN}|[()]"
_LAKHS = r"^\d\d?(,\d\d)+,\d{3}(\.\d+)?$"
_CHARACTERS_OF_NUMBERS = "0123456789.,'\u2019()+-\u2212\u2013 \t\xa0\u2009\u202f"

# What may stand before and after the digits, for patterns that look only at the marks in a number.
BEFORE = rf"^([(+\pZ]|{_MINUS})*({_UNIT}([(+\pZ]|{_MINUS})*)?"
AFTER = rf"([)\pZ]|{_MINUS})*({_UNIT}\)?)?$"
# Those who write $45,000 or €45,000 have no decimal comma. In R$45,000 and 45,000 € they may.
ENGLISH_THOUSANDS = r"^[-(]?(([A-QS-Z][A-Z]*)?[$£¥₹]\pZ*|\p{Sc})[-(]?[1-9]\d{0,2},\d{3}\)?$"


def are_amounts(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers with a currency, a percent sign, brackets or a minus at the end."""
    return matching(texts, _AMOUNT)


def as_plain_numbers(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each amount as its digits and marks, with a minus if it is negative. Other text stays."""
    is_amount = are_amounts(texts)
    if not pc.any(is_amount).as_py():
        return texts
    amounts = pc.replace_substring_regex(texts, rf"(\d){_NO_CENTS}", r"\1")
    digits = pc.utf8_trim_whitespace(pc.replace_substring_regex(amounts, _AROUND_THE_DIGITS, ""))
    digits = pc.if_else(matching(digits, _LAKHS), pc.replace_substring(digits, ",", ""), digits)
    is_negative = matching(amounts, rf"\(|{_MINUS}")
    signed = pc.if_else(is_negative, pc.utf8_replace_slice(digits, 0, 0, "-"), digits)
    return pc.if_else(is_amount, pc.if_else(pc.equal(digits, ""), "0", signed), texts)


def first_row_by_unit(texts: pa.ChunkedArray) -> dict[str, int]:
    """The currencies and percent signs in a column of numbers, the commonest first."""
    rests = pc.utf8_trim(texts, _CHARACTERS_OF_NUMBERS)
    counted = pc.value_counts(rests)
    counted = counted.filter(matching(counted.field("values"), f"^{_UNIT}$"))
    spellings = counted.sort("descending", by="counts").field("values")
    rows: dict[str, int] = {}
    # NFKC makes the wide signs of East Asian text ordinary ones.
    for spelling, unit in zip(spellings, pc.utf8_normalize(spellings, "NFKC"), strict=True):
        rows.setdefault(unit.as_py(), pc.index(rests, spelling).as_py())
    return rows
