"""Digests of source code, for cache keys.

A digest covers whole files, without their comments, docstrings and formatting. Installed libraries are left
out. The section "Cache" of docs/your-data.md gives the rules.
"""

import ast
import functools
import importlib.util
import inspect
import json
import re
import site
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.data.cache import compute_digest, get_file_digest

# A module in one of these packages stands for the whole directories of all the packages listed beside it.
# Their imports are not followed, so each list must hold every package that decides the first one's results.
DECLARED_PACKAGES = {
    "common.data": ("common.data",),
    "common.models": ("common.models",),
    "common.inference": ("common.inference", "common.data"),
    "common.training": ("common.training", "common.models", "common.inference", "common.data"),
}
# A module in one of these stands for that whole directory too, and the imports in it are followed.
PAPER_PACKAGE = re.compile(r"papers\.\w+\.(data|models)\b")
PROJECT_PACKAGES = "common", "papers"  # These never count as libraries, even if installed.
SITE_DIRECTORIES = [Path(path).resolve() for path in (*site.getsitepackages(), site.getusersitepackages())]
PROCESS_ID = uuid.uuid4().hex


class SourceFile(NamedTuple):
    digest: str
    imports: frozenset[str]  # absolute dotted names, of modules or of their attributes


def compute_code_digest(*objects: Any) -> str:
    """Return a digest of the code behind functions, classes, instances and module names.

    The values that a closure or a `partial` holds count too. A name that is not a module raises
    `ModuleNotFoundError`.
    """
    modules: set[str] = set()
    values: set[str] = set()
    for item in objects:
        if not isinstance(item, str):
            _collect_dependencies(item, modules, values)
        elif _find_paths(item):
            modules.add(item)
        else:
            raise ModuleNotFoundError(f"cannot hash the code of {item}: there is no such module", name=item)
    return compute_digest(_hash_modules(frozenset(modules)), sorted(values))


def find_module(name: str) -> str | None:
    """Return the module that a name such as `my_nets.Small` points into, or None if it names no code."""
    if not re.fullmatch(r"[^\W\d]\w*([.:]\w+)+", name):
        return None
    return next(filter(_find_paths, reversed(_list_prefixes(name.replace(":", ".")))), None)


def _collect_dependencies(item: Any, modules: set[str], values: set[str], path: tuple[int, ...] = ()) -> None:
    """Add the modules that define `item` and the values that it holds. `path` has the IDs of its owners."""
    if item is None or id(item) in path:
        return
    for definition in _list_definitions(item):
        module = definition.__module__ or "builtins"
        values.add(f"{module}:{definition.__qualname__}")
        if _is_library(module):
            continue
        if _find_paths(module):
            spec = getattr(sys.modules.get(module), "__spec__", None)
            modules.add(spec.name if spec else module)  # `python -m` names its module `__main__`.
        else:  # Code without a file, as in a notebook, is equal only to itself.
            values.add(f"{PROCESS_ID} {id(getattr(definition, '__code__', definition))}")
    for name, value in _list_held_values(item):
        try:
            values.add(json.dumps([name, compute_digest(value) if isinstance(value, np.ndarray) else value]))
        except (TypeError, ValueError):
            _collect_dependencies(value, modules, values, (*path, id(item)))


def _list_definitions(item: Any) -> Iterable[Any]:
    """Return the functions and classes that define `item`."""
    if inspect.ismethod(item):
        return [item.__func__, *_list_definitions(item.__self__)]
    if inspect.isfunction(item):
        return [item]
    return (item if isinstance(item, type) else type(item)).__mro__


def _list_held_values(item: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the names and values that a closure, a `partial` or another callable holds."""
    if isinstance(item, functools.partial):
        yield "func", item.func
        yield from enumerate(item.args)
        yield from item.keywords.items()
    elif inspect.isfunction(item):
        for name, cell in zip(item.__code__.co_freevars, item.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable is not assigned yet.
                yield name, cell.cell_contents
    elif callable(item) and not isinstance(item, type):
        yield from getattr(item, "__dict__", {}).items()


@cache
def _hash_modules(modules: frozenset[str]) -> str:
    """Return a digest of the files of `modules` and of all that they import. No file's location counts."""
    digests = {}
    visited = set()
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module in visited:
            continue
        visited.add(module)
        declared = DECLARED_PACKAGES.get(".".join(module.split(".")[:2]), ())
        pending += [*declared, *_list_prefixes(module)]
        if paper_package := PAPER_PACKAGE.match(module):
            pending.append(paper_package.group())
        for name, path in _list_files(module).items():
            if path.suffix != ".py":
                digests[name] = get_file_digest(path)
                continue
            source = _parse_file(path, ".".join(name.split("/")[:-1]))
            digests[name] = source.digest
            if not declared:
                pending += [imported for imported in source.imports if not _is_library(imported)]
    return compute_digest(digests)


def _list_files(module: str) -> dict[str, Path]:
    """Return the files that `module` stands for, by their paths from the import root."""
    files: dict[str, Path] = {}
    is_whole_directory = module in DECLARED_PACKAGES or PAPER_PACKAGE.fullmatch(module)
    for path in _find_paths(module):
        if path.is_file():
            directory = path.parent
            package = module.split(".")[:-1]
            members = [path, directory / "schema.yaml"]
        else:
            directory = path
            package = module.split(".")
            members = [path / "__init__.py", path / "schema.yaml"]
        if is_whole_directory:
            members = [*directory.rglob("[!.]*.py"), *directory.rglob("[!.]*.yaml")]
        for member in filter(Path.is_file, members):
            files.setdefault("/".join([*package, *member.relative_to(directory).parts]), member)
    return files


def _find_paths(module: str) -> list[Path]:
    """Return the file of a module or the directories of a package, without importing anything."""
    parent, _, name = module.rpartition(".")
    if loaded := sys.modules.get(module):
        locations = getattr(loaded, "__path__", None) or [getattr(loaded, "__file__", None)]
    elif parent:
        # As on import, the first regular package or module shadows the rest.
        directories = [path / name for path in _find_paths(parent)]
        regular = (
            path if (path / "__init__.py").is_file() else path.with_name(f"{name}.py") for path in directories
        )
        locations = [path for path in regular if path.exists()][:1] or list(filter(Path.is_dir, directories))
    elif spec := importlib.util.find_spec(module):
        locations = spec.submodule_search_locations or [spec.origin]
    else:
        locations = []
    return [Path(location) for location in locations if location and Path(location).exists()]


def _list_prefixes(name: str) -> list[str]:
    """Return `a`, `a.b` and `a.b.c` for `a.b.c`."""
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


@cache
def _is_library(name: str) -> bool:
    """Return whether the dotted `name` belongs to the standard library or to an installed distribution."""
    package, dot, _ = name.partition(".")
    if dot:
        return _is_library(package)
    if package in (*PROJECT_PACKAGES, "__main__"):
        return False
    parents = {parent for path in _find_paths(package) for parent in path.resolve().parents}
    return package in sys.stdlib_module_names or not parents.isdisjoint(SITE_DIRECTORIES)


@cache  # A running process keeps the code that it started with.
def _parse_file(path: Path, package: str) -> SourceFile:
    """Return the digest of a file's docstring-free AST, and its imports resolved against `package`."""
    tree = ast.parse(path.read_bytes(), path)
    imports = set()
    for node in _walk_statements(tree):
        match node:
            case ast.Import(aliases):
                imports |= {alias.name for alias in aliases}
            case ast.ImportFrom(module, aliases, level):
                with suppress(ImportError):  # A script's relative import has no `package` to resolve against.
                    base = importlib.util.resolve_name("." * level + (module or ""), package)
                    imports |= {f"{base}.{alias.name}" for alias in aliases}
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                if ast.get_docstring(node, clean=False) is not None:
                    del node.body[0]
    return SourceFile(compute_digest(ast.unparse(tree)), frozenset(imports))


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and the statements in it. Unlike `ast.walk`, skip expressions, which are most nodes."""
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield from _walk_statements(child)
