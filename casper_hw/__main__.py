"""`python -m casper_hw` is the `casper-hw` command."""

from casper_hw.cli.main import main

if __name__ == "__main__":
    main()
