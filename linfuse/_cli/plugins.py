"""Loads a plugin of `linfuse-opt`: Python that calls `linfuse.passes.register` on import."""

import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path


def load_plugin(plugin: str) -> None:
    """`plugin` is a file, or the name of a module. Whatever goes wrong is a ValueError."""
    is_file = plugin.endswith((".py", ".so")) or os.sep in plugin
    if is_file and not (plugin.endswith(".py") and os.path.isfile(plugin)):
        problem = "there is no such file" if not os.path.exists(plugin) else "it is no .py file"
        raise ValueError(f"the plugin {plugin} cannot be loaded: {problem}")
    try:
        _import_file(Path(plugin).resolve()) if is_file else importlib.import_module(plugin)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f" at {x.filename}:{x.lineno}" for x in frames if x.name == "<module>"]
        what = f"{type(error).__name__}{''.join(places[:1])}: {error}"
        raise ValueError(f"the plugin {plugin} cannot be loaded: {what}") from error


def _import_file(path: Path) -> None:
    """It may import the files beside it, as a script may."""
    name = path.stem
    while name in sys.modules:  # Two plugins may have one name, or that of a library.
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    sys.path.append(str(path.parent))
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
