"""The rules of docs/architecture.md."""

import ast
import tomllib

from helpers import ROOT

# Each may import only from itself and from those before it.
LAYERS = [
    "errors",
    "system",
    "settings",
    "config",
    "data",
    "records",
    "backbones",
    "engines",
    "features",
    "training.tasks",
    "audit",
    "training",
    "model",
    "runs",
    "reports",
    "pipeline",
    "sweeps",
    "api",
    "cli",
]
PATHS = {
    ".".join(path.relative_to(ROOT / "flowers").with_suffix("").parts): path
    for path in (ROOT / "flowers").rglob("*.py")
    if not (path.parent.name == "flowers" and path.stem.startswith("__"))
}


def layer_of(module):
    fitting = [layer for layer in LAYERS if f"{module}.".startswith(f"{layer}.")]
    assert fitting, f"{module} is in no layer"
    return LAYERS.index(max(fitting, key=len))


def imports(module):
    for node in ast.walk(ast.parse(PATHS[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def modules_that_mention(text):
    return {module for module, path in PATHS.items() if text in path.read_text()}


def test_imports_go_one_way():
    for module in PATHS:
        for name in imports(module):
            if name.startswith("flowers.") and name != "flowers.__version__":
                assert layer_of(name.removeprefix("flowers.")) <= layer_of(module), (module, name)


def test_data_needs_no_keras_and_openvino_has_one_door():
    for module in PATHS:
        names = list(imports(module))
        if module.startswith("data.") and module != "data.streaming":
            assert not any("framework" in name or "keras" in name for name in names), module
        if any(name.startswith("openvino") for name in names):
            assert module == "engines.openvino.runtime"


def test_only_the_task_decides_a_class_or_knows_of_accuracy():
    for_other_purposes = {
        *("audit.alignment", "audit.neighbours"),  # They search for pictures.
    }
    assert modules_that_mention("argmax") - for_other_purposes == {
        "training.tasks.single_label",
        "training.tasks.multi_label",
    }
    assert modules_that_mention("softmax(") <= {
        "training.tasks.single_label",
        "engines.openvino.transformers",
    }
    # A trial's record from the first release doesn't name its figure.
    assert modules_that_mention('accuracy"') == {
        "training.tasks.single_label",
        "sweeps.trial_record",
    }


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [f"flowers.{name}".removesuffix(".__init__") for name in PATHS if "__init__" in name]
    assert set(listed) == {"flowers", "flowers.conf", *found}
