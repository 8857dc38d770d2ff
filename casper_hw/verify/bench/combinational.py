"""The driver of a core that has data ports only."""

from collections.abc import Sequence
from random import Random
from typing import Any

from cocotb.triggers import Timer

from .driver import PERIOD_NS, Base, DataPins, Result
from .spec import Codes, Spec


class Driver(Base):
    """Each answer must be there before the next row is."""

    def __init__(self, dut: Any, spec: Spec) -> None:
        super().__init__(dut, spec)
        self.pins = DataPins(dut, spec)

    async def stream(self, vectors: Sequence[Codes], pauses: Random | None) -> list[Result]:
        results = []
        settled = Timer(PERIOD_NS, "ns")
        for cycle, codes in enumerate(vectors):
            self.pins.write(codes)
            await settled
            results.append(Result(self.pins.read(), cycle, cycle))
        return results

    async def abandon(self, vectors: Sequence[Codes]) -> None:
        await self.stream(vectors, None)

    async def reset(self) -> None:
        """There is no state to clear."""
