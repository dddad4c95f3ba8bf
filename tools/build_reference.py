"""Write docs/reference.md from the signatures, docstrings, options and help texts of the installed code."""

import ast
import inspect
import io
import os
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import adam_conformance
import adam_oracle
from adam_conformance import adapter, cli
from adam_conformance.runner.flags import ALIAS, FLAGS, IMPL, KEYWORD_FLAGS, PREFIX
from adam_conformance.runner.targets import TABLE

PAGE = Path(__file__).parent.parent / "docs/reference.md"
WIDTH = 100

OPENING = f"""# Reference

`python tools/build_reference.py` generates this page from the code.

[Options](#options) · [Commands](#commands) · [`adam_conformance`](#adam_conformance) ·
[`adam_conformance.adapter`](#adam_conformanceadapter) · [`adam_oracle`](#adam_oracle)

## Options

[Running the gate](gate.md#options) says what each option means. A key goes under `[{TABLE}.NAME]` in
`pyproject.toml`, and each key but `impl` is also a keyword of `check` and `assert_conforms`.

| pytest | `adam-conformance check` | value | key | repeatable |
|---|---|---|---|---|"""


def option_rows() -> Iterator[str]:
    for flag in FLAGS:
        names = f"`{PREFIX}{flag.name}`" + f", `{ALIAS}`" * (flag is IMPL)
        value = f"`{flag.metavar}`" if flag.metavar else ""
        key = f"`{flag.keyword or flag.name.replace('-', '_')}`" if flag in (IMPL, *KEYWORD_FLAGS) else ""
        yield f"| {names} | `--{flag.name}` | {value} | {key} | {'yes' * flag.repeatable} |"


def help_entries(words: list[str]) -> Iterator[tuple[int, str, str]]:
    """The indent, spelling and meaning of each entry in a command's --help."""
    plain = {"COLUMNS": "1000", "PYTHON_COLORS": "0"}
    with patch.dict(os.environ, plain), redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        cli.main([*words, "--help"])
    for indent, spelling, meaning in re.findall(
        r"(?m)^( {2,4})(\S+(?: \S+)*)(?:\n? {5,}| {2,})?(.*)", printed.getvalue()
    ):
        yield len(indent), re.sub(r" [A-Z]\S*, -", ", -", spelling), meaning  # Python 3.13 names a value only once


def commands(words: list[str], purpose: str = "") -> Iterator[str]:
    entries = list(help_entries(words))
    if subcommands := [(name, meaning) for indent, name, meaning in entries if indent == 4]:
        for name, meaning in subcommands:
            yield from commands([*words, name], meaning)
        return
    yield f"### `adam-conformance {' '.join(words)}`"
    listed_above = {"-h,"} | ({f"--{flag.name}," for flag in FLAGS} if words == ["check"] else set())
    yield f"{purpose[0].upper()}{purpose[1:]}." + " It also takes [the options above](#options)." * (words == ["check"])
    if rows := [f"| `{name}` | {meaning} |" for _, name, meaning in entries if name.split()[0] not in listed_above]:
        yield "\n".join(["| argument | meaning |", "|---|---|", *rows])


def source_of(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def signature(function: Callable[..., Any], indent: str = "") -> str:
    """With the annotations as they are written, which no version of Python or NumPy changes, and the real defaults."""
    node = source_of(function)
    arguments = (each for each in ast.walk(node.args) if isinstance(each, ast.arg))
    written = {each.arg: ast.unparse(each.annotation) for each in arguments if each.annotation}
    real = inspect.signature(function)
    bare = real.replace(
        parameters=[each.replace(annotation=each.empty, default=each.empty) for each in real.parameters.values()],
        return_annotation=real.empty,
    )
    parts = []
    for part in str(bare)[1:-1].split(", "):
        if (name := part.lstrip("*")) in written:
            default = real.parameters[name].default
            part += f": {written[name]}" + ("" if default is real.empty else f" = {default!r}")
        parts.append(part)
    opening, closing = f"{indent}def {node.name}(", f") -> {ast.unparse(node.returns)}"
    if len(line := opening + ", ".join(parts) + closing) <= WIDTH:
        return line
    return "\n".join([opening, *(f"{indent}    {part}," for part in parts), indent + closing])


def members(kind: type) -> Iterator[str]:
    """The lines of a class's outline: its public fields, with their comments, and its methods."""
    lines = textwrap.dedent(inspect.getsource(kind)).splitlines()
    if issubclass(kind, Enum):
        yield from (line for line in lines if re.match(r"    (#|\w+ = )", line))
        return
    for node in source_of(kind).body:
        if isinstance(node, ast.AnnAssign):
            _, mark, comment = lines[node.lineno - 1].partition("  #")
            yield f"    {ast.unparse(node.target)}: {ast.unparse(node.annotation)}{mark}{comment}"
        elif isinstance(node, ast.FunctionDef) and (node.name[0] != "_" or node.name in ("__init__", "__call__")):
            if isinstance(member := vars(kind)[node.name], property):
                yield f"    {node.name}: {ast.unparse(source_of(member.fget).returns)}  # read-only"
            else:
                yield signature(member, "    ")
            if words := ast.get_docstring(node):
                yield textwrap.indent(f'"""{words}"""', " " * 8)


def entry(name: str, thing: Any) -> Iterator[str]:
    node = source_of(thing)
    if inspect.isclass(thing):
        bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
        outline = "\n".join([f"class {name}{bases}", *members(thing)])
    else:
        outline = signature(thing)
    yield f"### `{name}`"
    yield f"```py\n{outline}\n```"
    if words := ast.get_docstring(node):
        yield words


def public_names(module: ModuleType) -> list[str]:
    """`__all__`, or else the classes and functions that the module defines."""
    defined = (name for name, thing in vars(module).items() if inspect.isclass(thing) or inspect.isfunction(thing))
    own = [name for name in defined if name[0] != "_" and getattr(module, name).__module__ == module.__name__]
    return sorted(getattr(module, "__all__", own), key=str.lower)


def page() -> str:
    paragraphs = ["\n".join([OPENING, *option_rows()]), "## Commands", *commands([])]
    for module, guide in (
        (adam_conformance, "See [Without pytest](gate.md#without-pytest) and [Your own tensors](own-tensors.md)."),
        (adapter, "Types for [an adapter](adapters.md), which need not import them. `Array` is a NumPy array."),
        (adam_oracle, "See [The oracle as a library](vectors.md#the-oracle-as-a-library)."),
    ):
        paragraphs += [f"## `{module.__name__}`", guide]
        for name in public_names(module):
            paragraphs += entry(name, getattr(module, name))
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
