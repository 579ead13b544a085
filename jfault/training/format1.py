"""The migration from format 1, which named classes by their modules. It works on the header's JSON alone.

A field that format 1 lacks takes its default, which is the constant that release 0.1.0 used. Whoever changes such a
default writes the old value here; ``tests/test_saved_models.py`` fails until then.
"""

from jaxtyping import PyTree

_TAGS = {
    "model.model:Model": "model",
    "frontends.windows:Raw": "raw",
    "frontends.windows:Spectrum": "spectrum",
    "frontends.orders:OrderSpectra": "orders",
    "frontends.image:Image": "image",
    "frontends.signature:Signature": "signature",
    "frontends.rows:Rows": "rows",
    "frontends.dynamics:Dynamics": "dynamics",
    "frontends.symptoms:Symptoms": "symptoms",
    "methods.fuzzy.densenet:TrunkMaps": "densenet-maps",
    "nets.domain_cnn:DomainCNN": "domain-cnn",
    "nets.bncnn:BNCNN": "bncnn",
    "nets.bncnn:RNN": "rnn",
    "nets.order_net:OrderNet": "order-net",
    "nets.densenet_weights:Weights": "densenet-weights",
    "ops.novelty:Territory": "spheres",
    "ops.reach:Reach": "control-limits",
    "methods.classifier:Classifier": "classifier",
    "methods.bncnn.state:Monitor": "classifier",
    "methods.landmarks.state:LandmarkClassifier": "landmark-classifier",
    "methods.landmarks.state:Landmarks": "landmarks",
    "methods.fuzzy.library:Library": "library",
    "methods.fuzzy.library:Space": "library-space",
    "methods.fuzzy.densenet:TunedTail": "densenet-tail",
    "methods.fdat.rules:Attributes": "attributes",
    "methods.fdat.bayes:NaiveBayes": "naive-bayes",
    "methods.fdat.bayes:Projection": "supervised-components",
    "methods.fdat.signatures:Signatures": "prototype-classifier",
    "methods.fdat.signatures:Normal": "normal-operation",
    "methods.fdat.signatures:Seen": "seen-faults",
}
# What really ran under a paper's name with the tuned recipe.
_TUNED = {"ftnn": "class-mmd", "bncnn": "rehearsal", "fuzzy": "nearest-reference", "fdat": "prototypes"}


def _node(tag: str, **fields: PyTree) -> PyTree:
    return {"tag": f"jfault.{tag}", "version": 1, "fields": fields}


def _model(method: str, front_end: PyTree, state: PyTree, classes: PyTree, info: PyTree) -> PyTree:
    """Format 1 chose the judge by the front end, and kept its settings in ``info``."""
    info, name = dict(info["dict"]), method
    judge = _node("row-judge" if "columns" in front_end["fields"] else "vibration-window-judge")
    if front_end["tag"] == "jfault.orders":
        settings = {key: info.pop(key) for key in ("needs_evidence", "healthy", "parts") if key in info}
        judge = _node("bearing-judge", **{"needs_evidence": method == "pretrained"} | settings)
    if state["tag"] == "jfault.landmark-classifier":
        name = "adapted-landmarks" if method == "ftnn" else "landmarks"
    elif info.get("recipe") == "tuned":
        name = _TUNED[method]
    parts = {"front_end": front_end, "judge": judge, "state": state, "classes": classes, "info": {"dict": info}}
    return _node("model", recipe_name=name, method=method, **parts)


def migrate(tree: PyTree) -> PyTree:
    """The content of a format-1 header, in format 2."""
    if isinstance(tree, list):
        return [migrate(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "dict" in tree:
        return {"dict": {key: migrate(item) for key, item in tree["dict"].items()}}
    if "type" not in tree:
        return {key: migrate(item) for key, item in tree.items()}
    if (tag := _TAGS.get(tree["type"].removeprefix("jfault."))) is None:
        raise ValueError(f"{tree['type']!r} is not one of jfault's saved types")
    fields = {"boundary" if name == "territory" else name: migrate(item) for name, item in tree["fields"].items()}
    if tag == "naive-bayes":
        fields["tolerance"] = 0.5
    if tag == "landmark-classifier":
        fields["lines"] = _node("classifier", **{name: fields.pop(name) for name in ("net", "variables", "boundary")})
    return _model(**fields) if tag == "model" else _node(tag, **fields)
