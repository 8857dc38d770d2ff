"""The `casper-hw` command: one file to a command, each a few calls into the library."""
