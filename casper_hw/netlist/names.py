"""Identifiers made from users' text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

LONGEST_WORD = 40
HANDSHAKE_WORDS = ("valid", "ready")


def word(text: str, otherwise: str) -> str:
    """Lower-case ASCII letters, digits and single underscores. It is safe after a prefix."""
    plain = unicodedata.normalize("NFKD", text.casefold()).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[a-z0-9]+", plain))[:LONGEST_WORD].rstrip("_") or otherwise


class Names:
    """Hands out each name once. A repeat gets `_2`, `_3` and so on."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = Counter(taken)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._uses[name] = 1
        return name


def distinct_words(texts: Iterable[str], kind: str, taken: Iterable[str] = ()) -> list[str]:
    """A word for each text. One with no letter or digit to keep becomes `kind` and its place."""
    names = Names(taken)
    return [names.claim(word(text, f"{kind}{place}")) for place, text in enumerate(texts, 1)]
