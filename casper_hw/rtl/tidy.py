"""Makes Yosys's Verilog easier to read, without changing what it computes."""

import re
from collections import Counter

_TEMPORARY = re.compile(r"\\\$[\w$]+ ")
_WIRE = rf"(?:\w+|{_TEMPORARY.pattern})"
# Only choices and plain copies are moved, since their operands are as wide as their results.
_MOVABLE = re.compile(rf"^  assign ({_TEMPORARY.pattern}) = ({_WIRE}|[^;?]+ \? [^;?]+);\n", re.M)
_DECLARATION = re.compile(rf"^  wire (?:\[\d+:0\] )?({_TEMPORARY.pattern});\n", re.M)
_REGISTER_INPUT = re.compile(rf"(?<= <= ){_TEMPORARY.pattern}(?=;)")
_SLICE = re.compile(rf"^  assign (\w+) = ({_TEMPORARY.pattern})\[[\d:]+\];$", re.M)


def tidy(verilog: str) -> str:
    modules = re.split(r"(?<=\nendmodule\n)", verilog)
    return "".join(_name_results(_inline_register_inputs(module)) for module in modules)


def _inline_register_inputs(module: str) -> str:
    """Writes each register's enable and reset where the register is assigned."""
    mentions = Counter(_TEMPORARY.findall(module))
    # A wire with one reader is mentioned three times: its declaration, its driver and that reader.
    movable = {name: value for name, value in _MOVABLE.findall(module) if mentions[name] == 3}
    moved = set()

    def value_of(name: str) -> str:
        if name not in movable:
            return name
        moved.add(name)
        if _TEMPORARY.fullmatch(movable[name]):
            return value_of(movable[name])
        return re.sub(rf"{_TEMPORARY.pattern}(?= [?:]|$)", operand, movable[name])

    def operand(name: re.Match[str]) -> str:
        value = value_of(name[0])
        return f"({value})" if "?" in value else value

    module = _REGISTER_INPUT.sub(lambda name: value_of(name[0]), module)
    for pattern in (_MOVABLE, _DECLARATION):
        module = pattern.sub(lambda line: "" if line[1] in moved else line[0], module)
    return module


def _name_results(module: str) -> str:
    """Names a wide result after the signal that takes a slice of it."""
    names = {temporary: f"{name}__full" for name, temporary in _SLICE.findall(module)}
    return _TEMPORARY.sub(lambda found: names.get(found[0], found[0]), module)
