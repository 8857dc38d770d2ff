"""Runs the cocotb bench on ../rtl. It needs a simulator and cocotb, and not casper-hw."""

import sys

sys.dont_write_bytecode = True

if __name__ == "__main__":
    from bench.main import main

    sys.exit(main())
