"""As events grow rare, n G(c_n + d_n z) nears the intensity g(z), at very different rates."""

import numpy as np

from rareratio import DetectableModel, copulas, predictors
from rareratio.base.display import Table

MODELS = {
    "logit, LogSumExp(2)": DetectableModel("logit", predictors.LogSumExp(2)),
    "cauchit, LogSumExp(2)": DetectableModel("cauchit", predictors.LogSumExp(2)),
    "probit, Gumbel(2)": DetectableModel("probit", copulas.Gumbel(2)),
    "logit, Clayton(2)": DetectableModel("logit", copulas.Clayton(2)),
    "logit, Joe(0.5)": DetectableModel("logit", copulas.Joe(0.5)),
    "logit, Gaussian(0.9)": DetectableModel("logit", copulas.Gaussian(0.9)),
    "logit and cauchit, Joe(2)": DetectableModel(["logit", "cauchit"], copulas.Joe(2)),
}
SCORES = np.array([[-0.75, 0.5]])


def scaled_risk(model, n):
    centre, scale = model.limit().normalising(n)
    return n * model.prob(centre + scale * SCORES)[0]


if __name__ == "__main__":
    columns = {"model": list(MODELS)}
    for power in (1, 2, 4, 8, 16, 100):
        columns[f"n = 1e{power}"] = [scaled_risk(model, 10.0**power) for model in MODELS.values()]
    columns["g"] = [model.limit().intensity(SCORES)[0] for model in MODELS.values()]
    print(Table("n G(c_n + d_n z) at z = (-0.75, 0.5)", columns))
