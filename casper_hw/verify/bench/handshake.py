"""The rules that every AXI channel keeps, which cocotbext-axi's models do not check."""

from collections.abc import Sequence
from random import Random
from typing import Any

from cocotb.triggers import RisingEdge, Timer

from .driver import PERIOD_NS, is_high


class Offer:
    """A channel that the core drives. Its pins' names are `prefix` and then `valid`, and so on."""

    def __init__(self, dut: Any, prefix: str, payload: Sequence[str]) -> None:
        self.valid, self.ready = dut[f"{prefix}valid"], dut[f"{prefix}ready"]
        self._payload = [dut[prefix + name] for name in payload]
        self._waiting: list[str] = []

    def sample(self) -> bool:
        """Call it at every rising edge. It returns whether a beat is taken there."""
        if not is_high(self.valid):
            assert not self._waiting, f"{self.valid._name} fell before its beat was taken"
            return False
        beat = _levels(self._payload)
        for pin, level, earlier in zip(self._payload, beat, self._waiting, strict=False):
            assert level == earlier, f"{pin._name} changed before its beat was taken"
        self._waiting = [] if is_high(self.ready) else beat
        return not self._waiting

    def check_offered(self) -> None:
        """For a beat that is due while READY has been low."""
        assert is_high(self.valid), f"{self.valid._name} waits for {self.ready._name}"


async def shake_between_edges(dut: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """No output may follow an input. Inputs are put back, so each edge sees lawful traffic."""
    chance, pause, edge = Random(5), Timer(PERIOD_NS // 5, "ns"), RisingEdge(dut.clk)
    shaken, watched = [dut[name] for name in inputs], [dut[name] for name in outputs]
    while True:
        await pause
        driven, before = [pin.value for pin in shaken], _levels(watched)
        for pin in shaken:
            pin.value = chance.getrandbits(len(pin))
        await pause
        for name, level, earlier in zip(outputs, _levels(watched), before, strict=True):
            assert level == earlier, f"{name} changed between clock edges"
        for pin, value in zip(shaken, driven, strict=True):
            pin.value = value
        await edge


def _levels(pins: Sequence[Any]) -> list[str]:
    return [str(pin.value) for pin in pins]
