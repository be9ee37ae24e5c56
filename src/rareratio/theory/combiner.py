"""What predictors and copulas share: each pools K numbers into one."""

from abc import ABC, abstractmethod

from rareratio.base.types import Array
from rareratio.theory.derivatives import Derivatives


class Combiner(ABC):
    """A rule for joining the K groups of a model."""

    @abstractmethod
    def pool(self, values: Array, order: int) -> Derivatives:
        """Pool (K, n) values, with derivatives up to `order`. The caller silences NumPy."""

    def check_groups(self, n_groups: int) -> None:  # noqa: B027  (most rules take any number)
        """Raise an `InputError` unless this rule is defined for so many groups."""

    def exchangeable(self, n_groups: int) -> bool:
        """Whether it is known that reordering the groups changes nothing."""
        return True
