"""What weights have learned from, so that no score counts it. A run keeps it in its folder."""

from dataclasses import dataclass

import numpy as np

from .copies import resembles


@dataclass(frozen=True, eq=False)
class Seen:
    digests: np.ndarray
    sketches: np.ndarray
    validated: np.ndarray
    """The digests of the images that did not train, but may have chosen the epoch."""
    inherited: "Seen | None" = None
    """What the starting weights had learned from."""

    def holds(self, digests: np.ndarray, sketches: np.ndarray) -> np.ndarray:
        """Whether each of these images, or a copy of it, has trained."""
        whole = self.flattened()
        found = np.isin(digests, whole.digests)
        # The run has told these from its training images by their pixels, which beats a sketch.
        unknown = ~found & ~np.isin(digests, self.validated)
        if unknown.any():
            found[unknown] = resembles(sketches[unknown], whole.sketches)
        return found

    def flattened(self) -> "Seen":
        if not self.inherited:
            return self
        both = np.concatenate([self.digests, self.inherited.digests])
        digests, firsts = np.unique(both, return_index=True)
        sketches = np.concatenate([self.sketches, self.inherited.sketches])[firsts]
        return Seen(digests, sketches, self.validated)

    def arrays(self) -> dict[str, np.ndarray]:
        own = {"digests": self.digests, "sketches": self.sketches, "validated": self.validated}
        earlier = self.inherited.arrays() if self.inherited else {}
        return own | {f"inherited_{name}": array for name, array in earlier.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Seen":
        names = ("digests", "sketches", "validated")
        earlier = {n: arrays[f"inherited_{n}"] for n in names if f"inherited_{n}" in arrays}
        digests, sketches, validated = (arrays[name] for name in names)
        return cls(digests, sketches, validated, cls.from_arrays(earlier) if earlier else None)
