"""Made-up tables whose answers are known, for the demo."""

import numpy as np
import polars as pl
from scipy.special import expit

CAUSES = {
    "overheating": "high temperature and low coolant_flow",
    "overstrain": "high torque and high tool_wear",
    "imbalance": "high vibration and high speed",
}


def machines(n_rows: int = 12_000, seed: int = 0) -> pl.DataFrame:
    """Machines that fail in three ways: overheating, overstrain and imbalance."""
    rng = np.random.default_rng(seed)
    temperature, coolant = rng.normal(68, 6, n_rows), rng.normal(12, 2, n_rows)
    torque, wear = rng.normal(40, 9, n_rows), rng.uniform(0, 240, n_rows)
    vibration, speed = rng.normal(3, 0.6, n_rows), rng.normal(1500, 160, n_rows)
    risks = {
        "overheating": expit(-10.2 + 0.5 * (temperature - 68) - 1.1 * (coolant - 12)),
        "overstrain": expit(-10.8 + 0.33 * (torque - 40) + 0.035 * (wear - 120)),
        "imbalance": expit(-11.6 + 5.5 * (vibration - 3) + 0.012 * (speed - 1500)),
    }
    struck = np.array([rng.random(n_rows) < risk for risk in risks.values()])
    cause = np.where(struck.any(axis=0), np.array(list(risks))[struck.argmax(axis=0)], "none")
    return pl.DataFrame(
        {
            "temperature": temperature.round(1),
            "coolant_flow": coolant.round(1),
            "torque": torque.round(1),
            "tool_wear": wear.round().astype(int),
            "vibration": vibration.round(2),
            "speed": speed.round().astype(int),
            "humidity": rng.uniform(30, 70, n_rows).round().astype(int),
            "line": rng.choice(["A", "B", "C"], n_rows),
            "cause": cause,
            "failure": struck.any(axis=0).astype(int),
        }
    )


def customers(n_rows: int, *, younger: bool, seed: int) -> pl.DataFrame:
    """Customers. The `younger` ones also use the app more, and so they spend more."""
    rng = np.random.default_rng(seed)
    age = np.clip(rng.normal(39 if younger else 47, 11 if younger else 13, n_rows), 18, 85).round()
    shares = [0.5, 0.35, 0.15] if younger else [0.25, 0.4, 0.35]
    channel = rng.choice(["app", "web", "shop"], n_rows, p=shares)
    income = rng.lognormal(10.6, 0.4, n_rows).round(-2)
    spend = 130 - 1.2 * age + 30 * (channel == "app") + income / 2000 + rng.normal(0, 15, n_rows)
    return pl.DataFrame(
        {
            "age": age.astype(int),
            "income": income.astype(int),
            "channel": channel,
            "region": rng.choice(["north", "south", "east", "west"], n_rows),
            "visits": rng.poisson(5 if younger else 4.3, n_rows),
            "spend": spend.round(2),
        }
    )
