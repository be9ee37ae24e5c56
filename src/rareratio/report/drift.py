"""Whether a model that uses a date can be carried on to later rows."""

import re

import numpy as np
import polars as pl
from scipy.special import xlog1py, xlogy

from rareratio.base.findings import Finding
from rareratio.report.held_out import HeldOut

WITH_DATE, WITHOUT_DATE, BASE_RATE = "this model", "the same without it", "the earlier event rate"
_NAMED_AS_DATE = re.compile(r"(?i)(^|[\W_])(day|date|week|month|year|yr|timestamp)($|[\W_])")
_FEWEST_DATES = 4


def date_column(table: pl.DataFrame) -> str | None:
    """The finest column of dates, or of numbers that are named like one."""
    dates = [
        column
        for column in table
        if column.dtype in (pl.Date, pl.Datetime)
        or (column.dtype.is_numeric() and _NAMED_AS_DATE.search(column.name))
    ]
    finest = max(dates, key=pl.Series.n_unique, default=None)
    return finest.name if finest is not None and finest.n_unique() >= _FEWEST_DATES else None


def failure_on_latest(latest: HeldOut, column: str) -> Finding | None:
    """A model fails if a rival is better by 5%, and by two standard errors."""
    shares, event = latest.weight / latest.weight.sum(), latest.event
    losses = {
        name: -xlogy(event, risk.clip(1e-15)) - xlog1py(~event, -risk.clip(max=1 - 1e-15))
        for name, risk in latest.predictions.items()
    }
    ours = losses.pop(WITH_DATE)
    rival = min(losses, key=lambda name: shares @ losses[name])
    gap = shares @ (gaps := ours - losses[rival])
    if gap < max(0.05 * shares @ losses[rival], 2 * np.sqrt(shares**2 @ (gaps - gap) ** 2)):
        return None
    return Finding(
        "fails on later rows",
        f"The model uses {column!r}, and fails on the latest rows. Fitted to the earlier ones, its "
        f"log-loss there is {shares @ ours:#.3g}, against {shares @ losses[rival]:#.3g} for "
        f"{rival}. Do not use it for later dates; fit it again with --time {column}.",
    )
