"""The classes that a model file may name.

The names are the file format, so a name is never changed or removed. A class that moves or is
renamed keeps its name here. Its module is imported only when a file needs it.
"""

from importlib import import_module
from typing import Any

CLASSES = {
    # Estimators
    "DetectableClassifier": "regression.classifier.DetectableClassifier",
    "DetectableClassifierCV": "regression.cross_validated.DetectableClassifierCV",
    "DensityRatio": "ratio.automatic.DensityRatio",
    "DirectKernelRatio": "ratio.direct_kernel.DirectKernelRatio",
    "IndirectKernelRatio": "ratio.indirect_kernel.IndirectKernelRatio",
    "LogisticRatio": "ratio.logistic.LogisticRatio",
    "KLIEP": "ratio.kliep.KLIEP",
    "ULSIF": "ratio.ulsif.ULSIF",
    "ClassifierRatio": "ratio.classifier.ClassifierRatio",
    "PointProcess": "ratio.point_process.PointProcess",
    "MaxEnt": "ratio.maxent.MaxEnt",
    "ImportanceWeighted": "shift.weighted.ImportanceWeighted",
    # Theory
    "DetectableModel": "theory.model.DetectableModel",
    "Limit": "theory.limit.Limit",
    "Logit": "theory.links.light.Logit",
    "CLogLog": "theory.links.light.CLogLog",
    "Probit": "theory.links.light.Probit",
    "LogLog": "theory.links.light.LogLog",
    "Cauchit": "theory.links.heavy.Cauchit",
    "StudentT": "theory.links.heavy.StudentT",
    "GEV": "theory.links.deformed.GEV",
    "TLogistic": "theory.links.deformed.TLogistic",
    "Uniform": "theory.links.deformed.Uniform",
    "LogSumExp": "theory.predictors.LogSumExp",
    "Independence": "theory.copulas.gumbel.Independence",
    "Comonotone": "theory.copulas.gumbel.Comonotone",
    "Gumbel": "theory.copulas.gumbel.Gumbel",
    "NestedGumbel": "theory.copulas.gumbel.NestedGumbel",
    "Clayton": "theory.copulas.archimedean.Clayton",
    "Frank": "theory.copulas.archimedean.Frank",
    "Joe": "theory.copulas.archimedean.Joe",
    "Nelsen12": "theory.copulas.archimedean.Nelsen12",
    "Tawn": "theory.copulas.extreme.Tawn",
    "Galambos": "theory.copulas.extreme.Galambos",
    "HuslerReiss": "theory.copulas.extreme.HuslerReiss",
    "GaussianCopula": "theory.copulas.gaussian.Gaussian",
    "NumericalAttractor": "theory.copulas.numerical.NumericalAttractor",
    "InducedCopula": "theory.copulas.numerical.Induced",
    # From columns to terms
    "Encoder": "features.encoder.Encoder",
    "Column": "features.encoder.Column",
    "Term": "features.encoder.Term",
    "Outcome": "features.outcome.Outcome",
    "Warp": "features.warps.Warp",
    "Curves": "features.curves.Curves",
    "Basis": "features.bases.Basis",
    "StandardColumns": "features.standard.StandardColumns",
    "ProductTerms": "features.term_blocks.Product",
    "CurveTerms": "features.term_blocks.Curve",
    "BumpTerms": "features.term_blocks.Bumps",
    "Scaling": "numerics.scaling.Scaling",
    # Likelihood fits
    "Table": "base.display.Table",
    "ClassifierRecord": "regression.record.Record",
    "Estimates": "fitting.estimates.Estimates",
    "Shape": "theory.combiner.Shape",
    "ShapeEstimate": "fitting.shape.ShapeEstimate",
    "RidgeFit": "fitting.evidence.RidgeFit",
    "BernoulliLoss": "numerics.losses.Bernoulli",
    "Penalty": "numerics.penalties.Penalty",
    "Totals": "numerics.rows.Totals",
    # The members of DensityRatio
    "Ensemble": "ratio.ensemble.roster.Ensemble",
    "Member": "ratio.ensemble.roster.Member",
    "Calibration": "ratio.ensemble.calibration.Calibration",
    "BoostedTrees": "ratio.ensemble.boosting.BoostedTrees",
    "Forest": "ratio.ensemble.forest.Forest",
    "Densities": "ratio.ensemble.densities.Densities",
    "Mixture": "ratio.ensemble.densities.Mixture",
    # Presence-only models
    "Niche": "ratio.presence.base.Niche",
    "Intensity": "ratio.presence.intensity.Intensity",
    "Ramps": "ratio.presence.ramps.Ramps",
    # Kernel estimators
    "KernelDensity": "numerics.kernel_density.KernelDensity",
    "KernelGrid": "numerics.kernel_grid.Grid",
    "DensityQuotient": "ratio.indirect_kernel.DensityQuotient",
    "KernelBasis": "ratio.kernels.basis.KernelBasis",
    "BasisRatio": "ratio.kernels.basis.BasisRatio",
    "KernelCorrection": "ratio.kernels.corrections.Correction",
    "ProductDensity": "ratio.kernels.cube.ProductDensity",
    "CubeRatio": "ratio.kernels.cube.CubeRatio",
    "GaussianStart": "ratio.kernels.gaussian_start.GaussianStart",
    "Margin": "ratio.kernels.margins.Margin",
    "Margins": "ratio.kernels.margins.Margins",
    "KernelCDF": "ratio.kernels.rosenblatt.KernelCDF",
    "LinearCDF": "ratio.kernels.rosenblatt.LinearCDF",
    "Rosenblatt": "ratio.kernels.rosenblatt.Rosenblatt",
    "SmoothedRatio": "ratio.kernels.smoothed.SmoothedRatio",
}

#: The classes that keep training rows, or values from which they can be worked out.
HOLD_ROWS = frozenset(
    {
        "KernelDensity",
        "KernelBasis",
        "KernelCorrection",
        "ProductDensity",
        "KernelCDF",
        "ClassifierRatio",
    }
)

_NAMES = {f"rareratio.{place}": name for name, place in CLASSES.items()}


class UnknownClassError(LookupError):
    """A file names a class that is not in the table."""


def name_of(cls: type) -> str | None:
    """A class's name in a file. A user's subclass has none."""
    return _NAMES.get(f"{cls.__module__}.{cls.__qualname__}")


def named(name: str) -> Any:
    """The class that a file means."""
    if name not in CLASSES:
        raise UnknownClassError(repr(name[:60]))
    module, _, attribute = CLASSES[name].rpartition(".")
    return getattr(import_module(f"rareratio.{module}"), attribute)
