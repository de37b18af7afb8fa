"""Keep a fitted `DBN` in one weight file, with its settings, labels and column names."""

from pathlib import Path

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..enhancement.dbn import DBN
from .weights import load_weights, save_weights

MODEL = "dbn-classifier"


def save_dbn(dbn: DBN, path: str | Path) -> None:
    """Write a classifier to a file that, unlike a pickle, runs no code when it is opened.

    Parameters
    ----------
    dbn : after its `fit`.
    path : by custom it ends in ``.safetensors``. An older file there is replaced.
    """
    if not isinstance(dbn, DBN):
        raise TypeError(f"save_dbn takes a DBN and then a path, not a {type(dbn).__name__}")
    check_is_fitted(dbn, "classes_")
    settings = dbn.get_params()  # type: ignore[operator]  # mypy takes it for a layer
    save_weights(
        path,
        dbn.state_dict(),
        model=MODEL,
        settings={name: np.asarray(value).tolist() for name, value in settings.items()},
        classes=[np.asarray(label).item() for label in dbn.classes_],
        label_type=dbn.classes_.dtype.str,
        columns=list(getattr(dbn, "feature_names_in_", [])),
    )


def load_dbn(path: str | Path) -> DBN:
    """Read the file at `path` that `save_dbn` wrote. The classifier is ready to `predict`."""
    tensors, about = load_weights(path, model=MODEL)
    dbn = DBN(**about["settings"])
    dbn.classes_ = np.array(about["classes"], about["label_type"])
    dbn.n_features_in_ = len(tensors["mean"])
    if about["columns"]:
        dbn.feature_names_in_ = np.array(about["columns"], object)
    dbn.build(dbn.n_features_in_, len(dbn.classes_)).double().load_state_dict(tensors)
    return dbn
