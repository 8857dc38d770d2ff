"""The AXI4-Lite subordinate in front of a loadable core's staged image."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from casper_hw.rtl.loadable_map import WORD_BITS, WORD_BYTES, Register, RegisterMap

OKAY, SLVERR = 0b00, 0b10


def axi_lite(address_bits: int) -> wiring.Signature:
    """AXI4-Lite, as a manager sees it."""
    return wiring.Signature(
        {
            "awaddr": Out(address_bits),
            "awprot": Out(3),
            "awvalid": Out(1),
            "awready": In(1),
            "wdata": Out(WORD_BITS),
            "wstrb": Out(WORD_BYTES),
            "wvalid": Out(1),
            "wready": In(1),
            "bresp": In(2),
            "bvalid": In(1),
            "bready": Out(1),
            "araddr": Out(address_bits),
            "arprot": Out(3),
            "arvalid": Out(1),
            "arready": In(1),
            "rdata": In(WORD_BITS),
            "rresp": In(2),
            "rvalid": In(1),
            "rready": Out(1),
        }
    )


def image_access(registers: RegisterMap) -> wiring.Signature:
    """What the bus asks of whatever keeps the image. Addresses count the map's words.

    `read_data` follows `read` by one cycle. A read and a write never share a cycle, and no
    write or commit comes while `busy`, which must rise in the cycle after `commit`.
    """
    address = registers.address_bits - 2
    return wiring.Signature(
        {
            "write": Out(1),
            "write_address": Out(address),
            "write_data": Out(WORD_BITS),
            "read": Out(1),
            "read_address": Out(address),
            "read_data": In(WORD_BITS),
            "commit": Out(1),
            "busy": In(1),
            "loaded": In(1),
        }
    )


class RegisterBus(wiring.Component):  # type: ignore[misc]
    """Decodes the register map. Every AXI output comes straight from a register.

    A write that is refused gets SLVERR and changes nothing: one to an address that cannot be
    written, of less than a word, of a value that does not fit, or while a commit is under way.
    One of no bytes at all, as a width converter makes, is OKAY.
    """

    def __init__(self, registers: RegisterMap) -> None:
        self._registers = registers
        bus = axi_lite(registers.address_bits)
        super().__init__({"axi": In(bus), "image": Out(image_access(registers))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        axi = self.axi
        write_starts = axi.awvalid & axi.wvalid & ~axi.awready & ~axi.bvalid
        m.d.sync += axi.awready.eq(write_starts)
        m.d.comb += axi.wready.eq(axi.awready)
        self._write(m)
        self._read(m, may_start=~write_starts)
        return m

    def _write(self, m: Module) -> None:
        axi, image = self.axi, self.image
        address = axi.awaddr[2:]
        to_commit = address == Register.COMMIT
        to_image = self._fits(address, axi.wdata)
        allowed = Signal()
        m.d.comb += [
            allowed.eq(axi.awready & axi.wstrb.all() & ~image.busy),
            image.write.eq(allowed & to_image),
            image.write_address.eq(address),
            image.write_data.eq(axi.wdata),
            image.commit.eq(allowed & to_commit & axi.wdata[0]),
        ]
        done = allowed & (to_image | to_commit)
        with m.If(axi.awready):
            m.d.sync += axi.bvalid.eq(1)
            m.d.sync += axi.bresp.eq(Mux(done | ~axi.wstrb.any(), OKAY, SLVERR))
        with m.Elif(axi.bready):
            m.d.sync += axi.bvalid.eq(0)

    def _fits(self, address: Value, word: Value) -> Value:
        """Whether the address is in the image, and its parameter can hold the word."""
        fits = []
        for block in self._registers.blocks:
            signs = word[block.top_bits - 1 :]
            is_low_word = (address[0] == block.start % 2) & (block.words_each == 2)
            inside = (address >= block.start) & (address < block.end)
            fits.append(inside & (is_low_word | signs.all() | ~signs.any()))
        return Cat(fits).any()

    def _read(self, m: Module, may_start: Value) -> None:
        axi, image = self.axi, self.image
        address = axi.araddr[2:]
        in_map = address < self._registers.end
        fetching, mapped = Signal(), Signal()
        from_image, from_id, from_status = Signal(), Signal(), Signal()
        m.d.comb += [image.read.eq(axi.arready), image.read_address.eq(address)]
        m.d.sync += [
            axi.arready.eq(axi.arvalid & may_start & ~axi.arready & ~fetching & ~axi.rvalid),
            fetching.eq(axi.arready),
            mapped.eq(in_map),
            from_image.eq(in_map & (address >= Register.IMAGE)),
            from_id.eq(address == Register.ID),
            from_status.eq(address == Register.STATUS),
        ]
        with m.If(fetching):
            m.d.sync += [
                axi.rvalid.eq(1),
                axi.rresp.eq(Mux(mapped, OKAY, SLVERR)),
                axi.rdata.eq(
                    Mux(from_image, image.read_data, 0)
                    | Mux(from_id, Const(self._registers.identifier, WORD_BITS), 0)
                    | Mux(from_status, Cat(image.busy, image.loaded), 0)
                ),
            ]
        with m.Elif(axi.rready):
            m.d.sync += axi.rvalid.eq(0)
