"""Structural rules for the source tree, checked on its syntax. Lazy and nested imports count too."""

import ast
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = "tscomplete_cli"
PACKAGE_DIRECTORY = Path(__file__).parents[1] / "src" / PACKAGE

LAYERS = [
    {"__init__", "__main__", "cli", "api"},
    {"pipeline"},
    {"evaluation", "theory", "plots"},
    {"tables", "model"},
    {"quality"},
    {"missing_data"},
]
"""From the top down. Below them is the base layer: `files` and the modules directly in the package."""
BASE_LAYER = {"files", *(path.stem for path in PACKAGE_DIRECTORY.glob("*.py"))} - LAYERS[0]
DEPTH_BY_COMPONENT = {component: depth for depth, layer in enumerate([*LAYERS, BASE_LAYER]) for component in layer}

SYNTAX_TREES = {
    path.relative_to(PACKAGE_DIRECTORY): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
}


def iter_imported_names(path, tree):
    """Yield the absolute dotted name of everything that the module at `path` imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), ".".join([PACKAGE, *path.parent.parts]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def iter_dependencies():
    """Yield (path, importing component, imported component) for each internal import but `__version__`."""
    for path, tree in SYNTAX_TREES.items():
        for name in iter_imported_names(path, tree):
            package, _, remainder = name.partition(".")
            if package == PACKAGE and remainder != "__version__":
                component = remainder.partition(".")[0]
                imported = component if component in DEPTH_BY_COMPONENT else "__init__"
                yield path, path.parts[0].removesuffix(".py"), imported


def test_every_component_has_a_layer():
    assert {path.parts[0].removesuffix(".py") for path in SYNTAX_TREES} == DEPTH_BY_COMPONENT.keys()


def test_no_module_imports_from_a_higher_layer():
    violations = {
        f"{path} imports {imported}"
        for path, importer, imported in iter_dependencies()
        if DEPTH_BY_COMPONENT[imported] < DEPTH_BY_COMPONENT[importer]
    }
    assert violations == set()


def test_tables_and_model_do_not_import_each_other():
    dependencies = {(importer, imported) for _, importer, imported in iter_dependencies()}
    assert dependencies.isdisjoint({("tables", "model"), ("model", "tables")})


def test_class_names_are_unique():
    paths_by_name = defaultdict(list)
    for path, tree in SYNTAX_TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                paths_by_name[node.name].append(str(path))
    assert {name: paths for name, paths in paths_by_name.items() if len(paths) > 1} == {}


def test_nothing_private_is_imported_from_a_library():
    violations = {
        f"{path} imports {name}"
        for path, tree in SYNTAX_TREES.items()
        for name in iter_imported_names(path, tree)
        if not name.startswith(PACKAGE)
        and any(part.startswith("_") and not part.endswith("__") for part in name.split("."))
    }
    assert violations == set()


def test_lazy_and_relative_imports_are_resolved():
    tree = ast.parse("lazy import numpy._core\nlazy from ..model import trend\ndef load():\n    from . import arrays")
    expected = ["numpy._core", f"{PACKAGE}.model.trend", f"{PACKAGE}.tables.arrays"]
    assert list(iter_imported_names(Path("tables/reader.py"), tree)) == expected
