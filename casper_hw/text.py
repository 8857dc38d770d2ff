"""Keeps users' text from acting on whatever shows it."""


def printable(text: str) -> str:
    """The text on one line, with each control character spelt out, as in `\\x1b`."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
