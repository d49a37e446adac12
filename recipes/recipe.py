"""A training set-up as plain values. It imports no TensorFlow, so that `--help` is quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..datasets.augmentation import Augmentation
from ..datasets.splitting import SplitRule
from ..preprocessing import ImageFormat


@dataclass(frozen=True)
class Recipe:
    name: str
    model: str
    """A built-in network, or `my_net.py:function`."""
    summary: str = ""
    width: int | None = None
    init: str | None = None
    """scratch, imagenet, a weights file or a run folder."""
    freeze: tuple[str, ...] = ()
    """Layer paths, or patterns of them."""

    data: str | None = None
    classes: int = 10
    """How many the recipe's own data has. Training always follows the data."""
    image_format: ImageFormat | None = None
    split_rule: SplitRule | None = None
    augmentation: Augmentation | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (255.0,)

    optimizer: str = "adam"
    optimizer_options: Mapping[str, float] = field(default_factory=dict)
    learning_rate: float = 1e-3
    schedule: str = "constant"
    warmup_steps: int = 0
    l2: float = 0.0
    label_smoothing: float = 0.0
    balance_classes: bool = False

    epochs: int | None = 10
    """None suits the count to the size of the data."""
    batch_size: int | None = 32
    """None suits it to the size of the data."""
    accumulate: int = 1
    seed: int = 0
    precision: str = "auto"
    reference: bool = False
    test_curve: bool = False
    keep_every: int | None = None

    cached_features: bool = False
    """Run the frozen backbone once for each image, and train the head on what it gives."""
    finetune_epochs: int = 0
    """After the head, train the backbone too for this long."""
