"""How much each term of a loss counts."""

from pydantic import FiniteFloat
from pydantic.dataclasses import dataclass


@dataclass(frozen=True)
class LossWeights:
    dice: FiniteFloat = 1.0
    beta: FiniteFloat = 1e-4
    """Of GIB-RSS's AIB and XIB terms."""
    masks: FiniteFloat = 0.01
    balance: FiniteFloat = 0.25
    """The power of the class ratio that weighs roads and borders. 1 is the paper's full balance."""
    gaps: FiniteFloat = 0.0
    """Of the weakest point in each stretch of road, which would break a network."""
    border: FiniteFloat = 0.5
    consistency: FiniteFloat = 0.05
