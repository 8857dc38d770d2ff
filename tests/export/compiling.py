"""Compiles C as strictly as it can be, and runs it under the undefined-behaviour sanitiser."""

import subprocess

from casper_hw.verify.tools import C_COMPILER, require

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
SANITISE = ["-fsanitize=undefined,bounds", "-fno-sanitize-recover=all"]


def compile_c(folder, files, main):
    """Returns a function from the program's input to its output."""
    for path, text in files.items():
        if path.endswith((".c", ".h")):
            (folder / path.split("/")[-1]).write_text(text)
    (folder / "main.c").write_text(main)
    compiler = require(C_COMPILER)
    subprocess.run([compiler, *STRICT, *SANITISE, "main.c", "-o", "main"], cwd=folder, check=True)

    def run(text=""):
        command = [folder / "main"]
        return subprocess.run(
            command, input=text, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    return run


def lines_of(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def rows_of(text):
    return [[int(number) for number in line.split()] for line in text.splitlines()]
