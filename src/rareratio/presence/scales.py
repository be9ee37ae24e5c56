"""The scales that a model's predictions can be written on."""

from collections.abc import Callable
from typing import Any

from sklearn.base import is_classifier

from rareratio.base.checks import listing
from rareratio.base.errors import InputError
from rareratio.base.findings import option
from rareratio.base.types import Array

_METHODS = {
    "cloglog": "predict_cloglog",
    "logistic": "predict_logistic",
    "ratio": "predict",
    "intensity": "predict_intensity",
    "raw": "predict_raw",
}
#: Facts that a model's summary gains from the sites that it was fitted to.
AREA, MEAN_EFFORT = "square km searched", "mean effort"


def on_scale(model: Any, scale: str | None, usual: str) -> tuple[str, Callable[..., Array]]:
    """The name of a scale, and the method that predicts on it.

    Without a `scale` it is the `usual` one, or else the only one that the model has.
    """
    methods = {"probability": "predict_risk"} if is_classifier(model) else _METHODS
    own = [name for name, method in methods.items() if hasattr(model, method)]
    if scale is None:
        scale = usual if usual in own else own[0]
    if scale not in own:
        raise InputError(
            f"For a {type(model).__name__}, "
            + option("scale")
            + f" must be one of {listing(own)}; got {scale!r}."
        )
    if scale == "intensity" and model.exposure_ == 1:
        raise InputError(
            "This model has no intensity, since the area that its background stands for is "
            "unknown, as it is for the records of similar species. The scale 'ratio' is in "
            "proportion to it."
        )
    return scale, getattr(model, methods[scale])


def intensity_unit(model: Any) -> str:
    facts = model.summary().facts
    unit = "presences per " + ("square km" if AREA in facts else "unit of exposure")
    return unit + (f" at the mean effort, {facts[MEAN_EFFORT]:.4g}" if MEAN_EFFORT in facts else "")
