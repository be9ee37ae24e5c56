import numpy as np
import polars as pl

import rareratio as rr
from rareratio.report.drivers import drivers


def test_planted_effects_are_put_into_words_in_order_of_size():
    rng = np.random.default_rng(0)
    heat, serviced, day = (
        rng.normal(size=5_000),
        rng.integers(2, size=5_000),
        rng.integers(400, size=5_000),
    )
    line = rng.choice(["A", "B"], 5_000)
    y = rng.logistic(size=5_000) < -2 - 2 * heat - 3 * serviced + day / 115 + (line == "B")
    table = pl.DataFrame(
        {"line": line, "day": pl.Series(day).cast(pl.Date), "serviced": serviced, "heat": heat}
    )
    (found,) = drivers(rr.DetectableClassifier().fit(table, y), table)
    assert [driver.words for driver in found] == ["low heat", "serviced = 0", "late day", "line=B"]
    assert all(driver.bends_across is None for driver in found)
    (reverse,) = drivers(rr.DetectableClassifier().fit(table, ~y), table)
    assert reverse[-1].words == "line=A"
