"""Name the format of a file that cannot be read, in place of a complaint about its bytes."""

import re
from collections.abc import Collection

_ADVICE = "save the table as CSV, Parquet, JSON Lines or an Excel workbook"
_UNPACK = "unpack it first"
_TEXT_START = rb"(\xef\xbb\xbf)?\s*+"
_BY_START = {
    "a Stata file": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00",
    "an SPSS file": rb"\$FL[23]@\(#\)|.{40}ASCII SPSS PORT FILE",
    "a SAS file": rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "an RDS or RData file of R": rb"RD[ABX][23]\n|[BX]\n(\x00\x00\x00[\x02\x03]|[\x02\x03]\x00)",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an HDF5 file": rb"\x89HDF\r\n",
    "a NetCDF file": rb"CDF[\x01\x02\x05]",
    "an SQLite database": rb"SQLite format 3\x00",
    "a DuckDB database": rb".{8}DUCK.\x00\x00\x00",
    "an Access database": rb"\x00\x01\x00\x00Standard (Jet|ACE) DB",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a NumPy file (npy)": rb"\x93NUMPY",
    "a Feather 1 file": rb"FEA1",
    "an ORC file": rb"ORC.{0,200}[\x00-\x08]",
    "an Avro file": rb"Obj\x01",
    "a PDF file": rb"%PDF-",
    "an RTF document": rb"\{\\rtf",
    "an image": rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*",
    "a Matrix Market file": rb"%%MatrixMarket",
    "a Git LFS pointer": rb"version https://git-lfs\.",
    "an ARFF file": _TEXT_START + rb"(%[^\r\n]*+\s*+)*+(?i:@relation)\s",
    "an HTML page": _TEXT_START
    + rb"(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?(?i:<!doctype html|<(html|head|body|table|div)[\s>])",
    "an XML file": _TEXT_START + rb"(<\?xml\s|<[\w:.-]+( [^<>]*)?>\s*<[\w:.-]+[ >/].*</)",
    "a JSON array": _TEXT_START + rb"\[\s*([\[{]|\]\s*$|\"[^\"]*\"\s*,)",
    "a JSON document": _TEXT_START + rb"\{[ \t]*[\r\n]",
    "an SQL script": _TEXT_START + rb"(--[^\r\n]*+\s*+|/\*.*?\*/;?\s*+)*+"
    rb"(CREATE TABLE|INSERT INTO|DROP TABLE|BEGIN TRANSACTION|PRAGMA|SET \w+ =) ?",
    "a Markdown table": _TEXT_START + rb"[^\n|]*+\|[^\n]*+\n\|? ?:?-{2,}:? ?\|[-:| ]*[\r\n]",
    "a tar archive": rb".{257}ustar(\x0000|  \x00)",
    "a 7-Zip archive": rb"7z\xbc\xaf\x27\x1c",
    "a RAR archive": rb"Rar!\x1a\x07",
    "an LZ4 archive": rb"\x04\x22\x4d\x18",
    "a Unix compress archive": rb"\x1f\x9d",
}
# These have no signature.
_BY_ENDING = {
    "a dBASE file": r"\.dbf$",
    "a Python pickle": r"\.(pkl|pickle|joblib)$",
    "a TFRecord file": r"\.tfrecords?$",
    "a YAML file": r"\.ya?ml$",
}
_BY_MEMBER = {
    "an OpenDocument file": r"content\.xml",
    "a Word document": r"word/document\.xml",
    "a PowerPoint file": r"ppt/presentation\.xml",
    "an Apple Numbers file": r"Index/Document\.iwa",
    "a NumPy file (npz)": r"[^/]*\.npy",
    "a PyTorch file": r"[^/]*/data\.pkl",
}


class OtherFormatError(Exception):
    """Its text follows the name of the file."""


def _refusal(noun: str) -> str:
    advice = _UNPACK if noun.endswith("archive") else _ADVICE
    if "JSON" in noun:
        advice = "save it as JSON Lines, with one object on each line"
    elif "LFS" in noun:
        advice = "fetch its content with git lfs pull"
    return f"is {noun}, which cannot be read; {advice}"


def refuse_other_format(head: bytes, file_name: str) -> None:
    """`head` is the start of the file, unpacked."""
    for noun, start in _BY_START.items():
        if re.match(start, head, re.DOTALL):
            raise ValueError(f"{file_name} {_refusal(noun)}")
    for noun, ending in _BY_ENDING.items():
        if re.search(ending, file_name.lower()):
            raise ValueError(f"{file_name} {_refusal(noun)}")


def refuse_other_archive(members: Collection[str]) -> None:
    """Many formats are zip archives, and are known by the names of their `members`."""
    for noun, member in _BY_MEMBER.items():
        if any(re.fullmatch(member, name) for name in members):
            raise OtherFormatError(_refusal(noun))
