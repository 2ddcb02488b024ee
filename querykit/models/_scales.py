"""The scale on which a regressor sees its targets: variance 1, and heavy tails drawn in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from querykit._inputs.types import Array

#: A bend must raise the targets' normal log-likelihood by this much, and by this much a label.
_GAIN, _GAIN_EACH = 3.0, 0.05
#: On a bent scale, no prediction lies farther than this beyond the labels.
_BEYOND = 1.0


@dataclass(frozen=True)
class Scale:
    """Takes each output to ``(bend((y - centre) / unit) - mean) / spread``. A bend is arsinh."""

    centre: Array
    unit: Array
    is_bent: Array
    mean: Array
    spread: Array
    #: The limits of the predictions, after the bend.
    low: Array
    high: Array

    @classmethod
    def of(cls, values: Array, centre: Array, unit: Array, is_bent: Array) -> Self:
        """Return the scale that gives these values a mean of 0 and a variance of 1."""
        bent = (values - centre) / unit
        bent = np.where(is_bent, np.arcsinh(bent), bent)
        limits = []
        for end, sign in ((bent.min(axis=0), -1), (bent.max(axis=0), 1)):
            # Where many labels share the last value, as with 0 sales, it is a limit.
            is_limit = (bent == end).sum(axis=0) >= max(4, len(bent) / 10)
            limits.append(end + sign * np.select([is_limit, is_bent], [0, _BEYOND], np.inf))
        spread = bent.std(axis=0)
        return cls(centre, unit, is_bent, bent.mean(axis=0), np.where(spread, spread, 1), *limits)

    def forward(self, values: Array) -> Array:
        """Return values on this scale."""
        bent = (values - self.centre) / self.unit
        scaled: Array = (np.where(self.is_bent, np.arcsinh(bent), bent) - self.mean) / self.spread
        return scaled

    def back(self, scaled: Array, noise: Array | float = 0.0) -> Array:
        """Return the mean of values that scatter around `scaled` with the variance `noise`."""
        bent, lift = self._bent(scaled), np.exp(self.is_bent * noise * self.spread**2 / 2)
        straight = np.where(self.is_bent, np.sinh(bent * self.is_bent) * lift, bent)
        values: Array = self.centre + self.unit * straight
        return values

    def stretch(self, scaled: Array) -> Array:
        """Return how much the bend has shortened a step at these values."""
        factors: Array = np.cosh(self._bent(scaled) * self.is_bent)
        return factors

    def _bent(self, scaled: Array) -> Array:
        bent: Array = (self.mean + self.spread * scaled).clip(self.low, self.high)
        return bent


def scales_for(values: Array) -> list[Scale]:
    """Return the straight scale, and then a bent one if some output has a heavy tail."""
    centre = np.quantile(values, 0.5, axis=0, method="lower")
    # Without a spread, the size of the value is all that there is to go by.
    reach = abs(values - centre).max(axis=0)
    unit = np.select([reach > 0, centre != 0], [reach, abs(centre)], 1.0)
    straight = Scale.of(values, centre, unit, np.zeros(len(centre), dtype=bool))
    bends = [_best_bend(column) for column in ((values - centre) / unit).T]
    shifts, widths, is_bent = map(np.array, zip(*bends, strict=True))
    if not is_bent.any():
        return [straight]
    return [straight, Scale.of(values, centre + unit * shifts, unit * widths, is_bent)]


def _best_bend(values: Array) -> tuple[float, float, bool]:
    """Return the centre and unit that make the values most nearly normal, and whether to bend."""
    distinct = np.unique(values)
    low, first, middle, third, high = np.quantile(distinct, [0.05, 0.25, 0.5, 0.75, 0.95])
    best, most = (0.0, 1.0, False), _GAIN + _GAIN_EACH * len(values)
    if len(distinct) < 8 or (width := third - first) < 1e-100:
        return best
    for centre, unit in ((middle, width), (low, width / 2), (high, width / 2)):
        bent = np.arcsinh((values - centre) / unit)
        gain = len(values) * np.log(values.std() / bent.std() / unit) - np.log(np.cosh(bent)).sum()
        if gain > most:
            best, most = (centre, unit, True), gain
    return best
