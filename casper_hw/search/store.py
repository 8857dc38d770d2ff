"""A search on disk: its state, and the model of every incumbent that it has had."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from casper_hw import model_file
from casper_hw.errors import InputError
from casper_hw.model import Model
from casper_hw.search.state import State


@dataclass(frozen=True)
class Store:
    """Each file is replaced in one step, and a model is written before the state that names it."""

    folder: Path

    @property
    def _state_path(self) -> Path:
        return self.folder / "state.json"

    def model_path(self, hidden: int) -> Path:
        return self.folder / f"incumbent-{hidden:02}.json"

    def load(self) -> State | None:
        if not self._state_path.exists():
            return None
        try:
            return msgspec.json.decode(self._state_path.read_bytes(), type=State)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self._state_path} is damaged ({error}). --force without --resume starts again"
            ) from error

    def save(self, state: State, model: Model | None = None) -> None:
        if model:
            self._write(
                self.model_path(len(model.network.hidden)), model_file.dumps(model).encode()
            )
        self._write(self._state_path, msgspec.json.format(msgspec.json.encode(state)) + b"\n")

    def clear(self) -> None:
        for path in self._state_path, *self.folder.glob("incumbent-*.json"):
            path.unlink(missing_ok=True)

    def _write(self, path: Path, content: bytes) -> None:
        partial = self.folder / "partial"
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
