"""The learning rate as a plain function of the step."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Constant:
    """`rate` throughout, after a straight climb over `warmup_steps`. Subclasses let it fall."""

    rate: float
    warmup_steps: int = 0

    def __call__(self, step: int, total_steps: int) -> float:
        """The rate for the update that follows `step` earlier ones."""
        steps = max(total_steps - self.warmup_steps, 1)
        if step < self.warmup_steps:  # The climb ends at the rate that the schedule starts from.
            return self.rate * self.share(0, steps) * (step + 1) / self.warmup_steps
        return self.rate * self.share(step - self.warmup_steps, steps)

    def share(self, step: int, steps: int) -> float:
        return 1.0


@dataclass(frozen=True)
class InverseTime(Constant):
    """rate / (1 + decay · step)"""

    decay: float = 1e-6

    def share(self, step: int, steps: int) -> float:
        return 1 / (1 + self.decay * step)


@dataclass(frozen=True)
class Linear(Constant):
    """A straight line from `rate` to zero at the run's end."""

    def share(self, step: int, steps: int) -> float:
        return 1 - step / steps


@dataclass(frozen=True)
class ScaledLinear(Linear):
    """`Linear`, times √(`full_steps` / steps) in a run that is longer than that.

    Muon's steps keep their size, so their noise grows as √steps. This holds it level, and one rate
    then suits short runs and long ones.
    """

    full_steps: int = 500

    def share(self, step: int, steps: int) -> float:
        return super().share(step, steps) * min(math.sqrt(self.full_steps / steps), 1.0)


@dataclass(frozen=True)
class Cosine(Constant):
    """Half a cosine wave from `rate` to zero at the run's end."""

    def share(self, step: int, steps: int) -> float:
        return (1 + math.cos(math.pi * step / steps)) / 2


Schedule = Constant
SCHEDULES = {
    "constant": Constant,
    "inverse_time": InverseTime,
    "linear": Linear,
    "scaled_linear": ScaledLinear,
    "cosine": Cosine,
}
