"""Users' text, made fit to show."""


def printable(text: str) -> str:
    """With escapes for line breaks, and for whatever could steer a terminal or reorder a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def shortened(text: str, most: int = 36) -> str:
    """The middle goes, since names that are alike tend to differ at an end."""
    text, tail = printable(text), most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"
