"""What a notebook's code may not do, found without running it: python -m tools.lint"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import nbformat
from IPython.core.inputtransformer2 import TransformerManager

from .sizes import assigned
from .tidy import NOTEBOOKS, code_cells, tags

SCRATCH = {"_", "figure", "ax", "axes"}  # as free to reuse as a loop's variables
_LOOP = "a loop"


class _Names(ast.NodeVisitor):
    """The top-level names that one cell binds, and those that it needs to find as they were left."""

    def __init__(self, tree: ast.Module) -> None:
        self.bound: dict[str, set[str]] = defaultdict(set)  # to an import, a statement or _LOOP
        self.needed: set[str] = set()
        self._local: set[str] = set()
        self._in_loop = self._deferred = False
        for statement in tree.body:
            self._statement = ast.dump(statement)
            self.visit(statement)

    def _bind(self, name: str, thing: str | None = None) -> None:
        if name not in self._local:
            self.bound[name].add(thing or (_LOOP if self._in_loop or name in SCRATCH else self._statement))

    def _visit_with(self, nodes: list[ast.AST], **state: object) -> None:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        for node in nodes:
            self.visit(node)
        vars(self).update(before)

    def generic_visit(self, node: ast.AST) -> None:
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(name, ast.Store()):
                self._bind(name)
            case ast.Name(name):
                if name not in self._local and (self._deferred or name not in self.bound):
                    self.needed.add(name)
            case ast.Import(names):
                for each in names:
                    package = each.name.partition(".")[0]
                    self._bind(each.asname or package, f"import {each.name if each.asname else package}")
            case ast.ImportFrom(module, names):
                for each in names:
                    self._bind(each.asname or each.name, f"import {module}.{each.name}")
            case ast.AugAssign(ast.Name(name) as target, _, value):
                self._visit_with([value, ast.Name(name, ast.Load()), target])
            case ast.Assign() | ast.AnnAssign() | ast.NamedExpr():
                self._visit_with(children[::-1])  # the value is read first
            case ast.For(target, over, body, orelse):
                self._visit_with([over, target, *body, *orelse], _in_loop=True)
            case ast.While():
                self._visit_with(children, _in_loop=True)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                targets = [name for generator in node.generators for name in _stored(generator.target)]
                self.visit(node.generators[0].iter)
                self._visit_with(children, _local=self._local | set(targets))
            case ast.FunctionDef() | ast.Lambda() | ast.ClassDef():
                # A function reads its globals when it is called, which may be after another cell has run.
                self._visit_with(children, _local=self._local | _stored(node), _deferred=not self._in_loop)
                if not isinstance(node, ast.Lambda):
                    self._bind(node.name)
            case _:
                self._visit_with(children)


def _stored(scope: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(scope):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                names.add(name)
            case ast.FunctionDef(name) | ast.ClassDef(name) if node is not scope:
                names.add(name)
    return names


def _clashes(trees: dict[int, ast.Module]) -> Iterator[str]:
    cells = {number: _Names(tree) for number, tree in trees.items()}
    for name in sorted({name for cell in cells.values() for name in cell.bound}):
        bound = {number: cell.bound[name] for number, cell in cells.items() if name in cell.bound}
        meanings = {frozenset(things - {_LOOP}) for things in bound.values()} - {frozenset()}
        looped = any(_LOOP in things for things in bound.values())
        if len(meanings) > 1 or (len(bound) > 1 and looped and any(name in cell.needed for cell in cells.values())):
            yield f"`{name}` means different things in code cells {', '.join(map(str, bound))}"


def faults(path: Path) -> list[str]:
    cells = {n: cell for n, cell in enumerate(code_cells(nbformat.read(path, 4)), 1) if "setup" not in tags(cell)}
    trees = {number: ast.parse(TransformerManager().transform_cell(cell.source)) for number, cell in cells.items()}
    starters = [number for number, cell in cells.items() if "exercise" in tags(cell)]  # the reader may redefine things
    found = list(_clashes({number: tree for number, tree in trees.items() if number not in starters}))
    if sum("parameters" in tags(cell) for cell in cells.values()) > 1:
        found.append("more than one cell is tagged `parameters`")
    for number, tree in trees.items():
        here = ["uses `del`" for node in ast.walk(tree) if isinstance(node, ast.Delete)]
        if small := cells[number].metadata.get("small"):
            known = assigned(cells[number]) if "parameters" in tags(cells[number]) else set()
            here += [f"has a small `{name}`, which is not a parameter" for name in small if name not in known]
        found += [f"code cell {number} {fault}" for fault in dict.fromkeys(here)]
    return found


if __name__ == "__main__":
    lines = [f"{path.name}: {fault}" for path in sorted(NOTEBOOKS.glob("*.ipynb")) for fault in faults(path)]
    raise SystemExit("\n".join(lines) or 0)
