"""Cells that are all written alike are read at once, and must mean what each means alone."""

import itertools

import numpy as np

from rareratio.tables.notation import read_alike, read_number, split_unit

NUMBERS = [
    "3",
    "0",
    "1,234.56",
    "1.234,5",
    "1,234",
    "1 234",
    "12,34,567",
    "2e3",
    "1,5e3",
    ".5",
    "5.",
]
FORMS = ["{}", "-{}", "+{}", "${}", "-${}", "$-{}", "$ {}", "({})", "{}-", "{} kg", "{}%", "{} m2"]


def test_cells_read_at_once_mean_what_each_means_alone():
    cells, n_quick = [form.format(number) for form in FORMS for number in NUMBERS], 0
    for pair in itertools.product(cells, cells[::3]):
        if quick := read_alike(pair):
            numbers, units = zip(*map(split_unit, pair), strict=True)
            each = {mark: [read_number(number, mark) for number in numbers] for mark in ".,"}
            whole = {mark: read for mark, read in each.items() if not np.isnan(read).any()}
            assert {mark: read.tolist() for mark, read in quick[0].items()} == whole, pair
            assert set(units) == {quick[1]}, pair
            n_quick += 1
    assert n_quick > 200
