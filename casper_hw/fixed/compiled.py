"""The integer model's arithmetic, compiled, with small tables held in vector registers."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload, register_jitable

from casper_hw.arrays import Integers
from casper_hw.fixed import arithmetic
from casper_hw.fixed.program import ENTRIES_AT_ONCE

LANES = 16
# A longer table is quicker read from memory, one row at a time.
MOST_PERMUTED = 256

# Nothing here allocates, and counting references to the arrays would take longer than the sums.
_INLINED = {"_nrt": False, "forceinline": True}
_from_memory = numba.njit(**_INLINED)(arithmetic.add_entries)


@overload(arithmetic.each, inline="always", strict=False)  # type: ignore[untyped-decorator]
def _each_row(rows: Any) -> Any:
    return lambda rows: range(len(rows))


@overload(arithmetic.shifted, inline="always", strict=False)  # type: ignore[untyped-decorator]
def _shifted(codes: Any, shift: Any) -> Any:
    return lambda codes, shift: _shift_in_own_width(codes, shift)


@intrinsic  # type: ignore[untyped-decorator]
def _shift_in_own_width(_: Any, code: Any, shift: Any) -> Any:
    """numba's own shift widens to 64 bits, which halves the rows in a vector."""
    return code(code, code), lambda _context, builder, _signature, both: builder.ashr(*both)


@overload(arithmetic.add_entries, jit_options=_INLINED, strict=False)  # type: ignore[untyped-decorator]
def _add_entries(total: Any, entries: Any, places: Any, lowest: Any) -> Any:
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    permutes = total.dtype == numba.int32 and "+avx512f" in features.split(",")
    return _from_registers if permutes else arithmetic.add_entries


def _from_registers(total: Integers, entries: Integers, places: Integers, lowest: int) -> None:
    if len(entries) > MOST_PERMUTED or len(total) % LANES:
        _from_memory(total, entries, places, lowest)
        return
    for start in range(0, len(entries), ENTRIES_AT_ONCE):
        for row in range(0, len(total), LANES):
            _add_permuted(total, places, row, entries, start, lowest + start)


@intrinsic  # type: ignore[untyped-decorator]
def _add_permuted(
    _: Any, total: Any, places: Any, row: Any, entries: Any, start: Any, lowest: Any
) -> Any:
    """`add_entries` for 16 rows, and for those of their places that fall in 32 of the entries."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        vector = ir.VectorType(word, LANES)

        def at(array: int, offset: Any) -> Any:
            data = context.make_array(signature.args[array])(
                context, builder, arguments[array]
            ).data
            return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

        _, _, row, _, start, lowest = arguments
        first_lane = builder.insert_element(vector(None), builder.trunc(lowest, word), word(0))
        spread = builder.shuffle_vector(first_lane, first_lane, vector(None))
        index = builder.sub(builder.load(at(1, row), align=4), spread)
        starts = start, builder.add(start, start.type(LANES))
        lower, upper = (builder.load(at(3, each), align=4) for each in starts)
        permute = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector, [vector] * 3),
            "llvm.x86.avx512.vpermi2var.d.512",
        )
        inside = builder.icmp_unsigned("<", index, vector([ENTRIES_AT_ONCE] * LANES))
        found = builder.select(inside, builder.call(permute, [lower, index, upper]), vector(None))
        builder.store(builder.add(builder.load(at(0, row), align=4), found), at(0, row), align=4)

    return numba.void(total, places, numba.int64, entries, numba.int64, numba.int64), generate


for step in arithmetic.STEPS:
    register_jitable(**_INLINED)(step)

run = numba.njit(cache=True, nogil=True, _nrt=False)(arithmetic.run)
