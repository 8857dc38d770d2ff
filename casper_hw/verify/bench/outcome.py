"""What a run of the bench measured. The simulator's process leaves it in a file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

OUTCOME_FILE = "outcome.json"


@dataclass
class Outcome:
    """`vectors` were compared at the full rate, and `mismatches` of them were ever wrong."""

    vectors: int = 0
    mismatches: int = 0
    latency_cycles: int | None = None
    initiation_interval: int | None = None
    float_gap: dict[str, float | None] | None = None
    failures: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))


def load_outcome(path: Path) -> Outcome:
    return Outcome(**json.loads(path.read_bytes())) if path.exists() else Outcome()
