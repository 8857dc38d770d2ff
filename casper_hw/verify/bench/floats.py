"""How far the simulated outputs are from the float model's."""

import math
from collections.abc import Sequence

from .spec import FLOAT_FILE, SIM_FOLDER, Codes, Spec, read_rows


def float_gap(spec: Spec, answers: Sequence[Codes]) -> dict[str, float | None]:
    """The gap on the data rows: in class probability, or as a share of each target's range.

    A class port hides its scores, so for it the file gives the integer model's beside the floats.
    """
    gaps, agreements = [], []
    for codes, row in zip(answers, read_rows(SIM_FOLDER / FLOAT_FILE), strict=True):
        floats = [float(cell) for cell in row]
        if spec.output_kind == "class":
            floats, fixed = floats[: len(floats) // 2], floats[len(floats) // 2 :]
            agreements.append(codes[0] == _winner(floats))
        else:
            fixed = [c * p.scale + p.offset for c, p in zip(codes, spec.outputs, strict=True)]
        if spec.output_kind == "score":
            agreements.append(_winner(fixed) == _winner(floats))
        pairs = zip(_scaled(spec, fixed), _scaled(spec, floats), strict=True)
        gaps.append(max(abs(ours - theirs) for ours, theirs in pairs))
    return {
        "rms": math.sqrt(sum(gap * gap for gap in gaps) / len(gaps)),
        "worst": max(gaps),
        "class_agreement": sum(agreements) / len(agreements) if agreements else None,
    }


def _winner(scores: list[float]) -> int:
    return scores.index(max(scores))


def _scaled(spec: Spec, outputs: list[float]) -> list[float]:
    if spec.output_kind == "value":
        return [value / span for value, span in zip(outputs, spec.spans, strict=True)]
    largest = max(outputs)
    odds = [math.exp(score - largest) for score in outputs]
    total = sum(odds)
    return [share / total for share in odds]
