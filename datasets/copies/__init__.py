"""Which images are copies of one another, by their pixels or by their names.

A grouping is an array that gives, for each example, the index of the first member of its group.
"""

from .copy_names import name_groups
from .finding import copy_groups, resembles
from .groupings import merged
from .sketching import sketches

__all__ = ["copy_groups", "merged", "name_groups", "resembles", "sketches"]
