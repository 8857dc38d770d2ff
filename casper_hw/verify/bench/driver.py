"""What a protocol's driver gives the tests. Drivers move codes; the tests judge them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from random import Random
from typing import Any

from cocotb.clock import Clock
from cocotb.triggers import FallingEdge, RisingEdge, Timer

from .spec import Codes, Readings, Spec

PERIOD_NS = 10


@dataclass(frozen=True)
class Result:
    """A row's outputs, and the cycles in which the core took the row and gave them."""

    codes: Readings
    taken: int
    given: int


class Base(ABC):
    """A driver's module calls its subclass `Driver`. It asserts its own protocol's rules."""

    # Whether cycles are counted so that the latency stays exact under pauses.
    keeps_time = False

    def __init__(self, dut: Any, spec: Spec) -> None:
        self.dut = dut
        self.spec = spec
        for pin, level in spec.idle.items():
            dut[pin].value = level

    @abstractmethod
    async def stream(self, vectors: Sequence[Codes], pauses: Random | None) -> list[Result]:
        """Every result that comes out for the vectors. With no `pauses`, at the full rate."""

    @abstractmethod
    async def abandon(self, vectors: Sequence[Codes]) -> None:
        """Starts on the vectors, and returns while some are still inside the core."""

    @abstractmethod
    async def reset(self) -> None:
        """Leaves the core empty and ready for rows."""


class Clocked(Base):
    """Runs the clock and the reset. Its coroutines start and end just after a rising edge."""

    def __init__(self, dut: Any, spec: Spec) -> None:
        super().__init__(dut, spec)
        self.reset_pin = dut[spec.reset_pin]
        self.reset_pin.value = 1 - spec.reset_level
        Clock(dut.clk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)

    async def reset(self) -> None:
        """One clock edge of reset must be enough. It starts between edges, to tell its kind."""
        await Timer(PERIOD_NS // 5, "ns")
        self.before_reset()
        self.reset_pin.value = self.spec.reset_level
        await Timer(PERIOD_NS // 5, "ns")
        self.during_reset()
        await RisingEdge(self.dut.clk)
        self.rest()
        await FallingEdge(self.dut.clk)
        self.reset_pin.value = 1 - self.spec.reset_level
        await RisingEdge(self.dut.clk)
        self.after_reset()
        for extension in self.spec.extensions:
            await import_module(f".{extension}", __package__).prepare(self)

    def before_reset(self) -> None:
        """Called just before the reset is asserted."""

    def during_reset(self) -> None:
        """Called with the reset asserted, before any clock edge has seen it."""

    def after_reset(self) -> None:
        """Called at the first clock edge after the reset, with the outputs that it left."""

    def rest(self) -> None:
        """Called after the edge of reset, to stop offering rows."""


class DataPins:
    """One pin for each data port."""

    def __init__(self, dut: Any, spec: Spec) -> None:
        self.inputs = [(port, dut[port.name]) for port in spec.inputs]
        self.outputs = [(port, dut[port.name]) for port in spec.outputs]
        for port, pin in self.inputs + self.outputs:
            assert len(pin) == port.width, f"{port.name} has {len(pin)} bits, not {port.width}"

    def write(self, codes: Codes) -> None:
        for (port, pin), code in zip(self.inputs, codes, strict=True):
            pin.value = port.bits(code)

    def read(self) -> Readings:
        return tuple(port.code(str(pin.value)) for port, pin in self.outputs)


def is_high(pin: Any) -> bool:
    """By its text, since cocotb can be told to read an X as a level."""
    text = str(pin.value)
    assert text in ("0", "1"), f"{pin._name} is {text}"
    return text == "1"


def make_driver(dut: Any, spec: Spec) -> Base:
    driver: Base = import_module(f".{spec.driver}", __package__).Driver(dut, spec)
    return driver
