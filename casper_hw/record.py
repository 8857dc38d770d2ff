"""The base of every value that is stored in model.json."""

import msgspec


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable value that is checked against its annotations when it is loaded."""
