"""A linear head that is solved for in one go, and what its held-out answers tell."""
