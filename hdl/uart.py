"""A UART of 8 data bits, no parity and one stop bit. `divisor` is the clock cycles in a bit."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

FRAME_BITS = 10


class Receiver(wiring.Component):  # type: ignore[misc]
    """Members: the pin `rx`, and `o`, which is valid for one cycle for each well-framed byte."""

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"rx": In(1, init=1), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = Signal(init=1)
        m.submodules.synchroniser = FFSynchronizer(self.rx, line, init=1)
        timer, bits_left = Signal(range(self._divisor)), Signal(range(FRAME_BITS + 1))
        m.d.sync += self.o.valid.eq(0)
        with m.If(bits_left == 0):
            # Half a bit first, so that each bit is sampled in its middle.
            m.d.sync += timer.eq(self._divisor // 2 - 1)
            with m.If(~line):
                m.d.sync += bits_left.eq(FRAME_BITS)
        with m.Elif(timer != 0):
            m.d.sync += timer.eq(timer - 1)
        with m.Else():
            m.d.sync += [timer.eq(self._divisor - 1), bits_left.eq(bits_left - 1)]
            with m.If((bits_left == FRAME_BITS) & line):
                m.d.sync += bits_left.eq(0)  # A glitch, and not a start bit
            with m.Elif(bits_left == 1):
                m.d.sync += self.o.valid.eq(line)
            with m.Else():
                m.d.sync += self.o.payload.eq(Cat(self.o.payload[1:], line))
        return m


class Transmitter(wiring.Component):  # type: ignore[misc]
    """Members: `i`, a stream of bytes, and the pin `tx`."""

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"i": In(stream.Signature(8)), "tx": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        timer, bits_left = Signal(range(self._divisor)), Signal(range(FRAME_BITS + 1))
        frame = Signal(FRAME_BITS - 1, init=1)
        m.d.comb += [self.tx.eq(frame[0]), self.i.ready.eq(bits_left == 0)]
        with m.If(self.i.ready):
            m.d.sync += timer.eq(self._divisor - 1)
            with m.If(self.i.valid):
                m.d.sync += [frame.eq(Cat(0, self.i.payload)), bits_left.eq(FRAME_BITS)]
        with m.Elif(timer != 0):
            m.d.sync += timer.eq(timer - 1)
        with m.Else():
            m.d.sync += [
                timer.eq(self._divisor - 1),
                bits_left.eq(bits_left - 1),
                frame.eq(Cat(frame[1:], 1)),
            ]
        return m
