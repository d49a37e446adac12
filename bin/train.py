"""Train an image classifier. Run the same command again to resume it.

bareflow-train                          a small CNN on synthetic digits
bareflow-train --data=my_photos         a plan that suits your own images
bareflow-train --recipe=mnist_cnn       one of the recipes below
"""

import math
import shlex

from absl import flags

from bareflow.bin import common
from bareflow.datasets.sources.source import KNOWN_NAMES
from bareflow.recipes import RECIPES
from bareflow.reports import console

FLAGS = flags.FLAGS

flags.DEFINE_enum("recipe", None, list(RECIPES), "A ready set-up. The other flags change it.")
flags.DEFINE_string("data", None, f"A folder, CSV or .npz, or one of {', '.join(KNOWN_NAMES)}.")
flags.DEFINE_string(
    "model",
    None,
    "resnet18, resnet50, inception_v3, vgg11/13/16/19, fast_cnn, long_cnn or my_net.py:function.",
)
flags.DEFINE_string("run_dir", None, "The run's folder. By default runs/RECIPE-DATA.")
flags.DEFINE_string("init", None, "scratch, imagenet, a safetensors file or a run folder.")
flags.DEFINE_list("freeze", None, "Layer paths or patterns to keep as they are; empty for none.")
flags.DEFINE_bool("finetune", False, "After the head, train the backbone too, and keep the better.")
flags.DEFINE_integer("finetune_epochs", None, "How long --finetune trains.", 1)
flags.DEFINE_integer("width", None, "Channels in the first block of fast_cnn or long_cnn.", 1, 4096)
flags.DEFINE_integer("max_images", None, "Use at most this many images; 0 lifts a recipe's cap.", 0)
flags.DEFINE_float(
    "validation", None, "The share to hold out, if the data has no validation split; 0 for none."
)
flags.DEFINE_integer("epochs", None, "The total to reach.", 1)
flags.DEFINE_integer("small_epochs", None, "Begin with this many epochs on shrunken images.", 0)
flags.DEFINE_integer("batch_size", None, "Examples in a step, over all replicas.", 1)
flags.DEFINE_integer("accumulate", None, "Take each batch in this many parts, to save memory.", 1)
flags.DEFINE_enum("optimizer", None, ["adam", "adamw", "sgd", "muon"], "The update rule.")
flags.DEFINE_float("learning_rate", None, "The schedule's highest rate.")
flags.DEFINE_enum(
    "schedule",
    None,
    ["constant", "inverse_time", "linear", "scaled_linear", "cosine"],
    "The rate's course.",
)
flags.DEFINE_integer("warmup_steps", None, "Steps over which the rate first climbs.", 0)
flags.DEFINE_float("weight_decay", None, "For adamw.", 0)
flags.DEFINE_float("l2", None, "Add this times the sum of squared kernel weights to the loss.", 0)
flags.DEFINE_float(
    "label_smoothing", None, "The share of each target spread over all classes.", 0, 1
)
flags.DEFINE_integer("seed", None, "Decides splits, first weights, order and noise.", 0, 2**31 - 1)
flags.DEFINE_integer("max_steps", None, "Save and stop at this total of steps.", 1)
flags.DEFINE_float("max_minutes", None, "Save and stop after this long.", 0)
flags.DEFINE_integer("patience", None, "Stop after this many epochs with no better validation.", 1)
flags.DEFINE_integer("checkpoint_every_steps", None, "Also save every so many steps.", 1)
flags.DEFINE_float("checkpoint_every_minutes", 5, "Save at least this often.", 0)
flags.DEFINE_integer("keep_last", 3, "How many of the newest checkpoints to keep.", 1)
flags.DEFINE_integer("keep_every", None, "Keep for good every so many epochs.", 1)
flags.DEFINE_integer("iteration", None, "Go on from the end of this epoch, in RUN-from-N.", 1)
flags.DEFINE_integer("replicas", 1, "Share each batch among this many devices.", 1, 64)
flags.register_validator(
    "learning_rate", lambda rate: rate is None or 0 < rate < math.inf, "it must be above 0"
)
common.define_image_size()
common.define_precision()

RECIPE_FLAGS = (
    *("data", "model", "init", "width", "max_images", "finetune", "finetune_epochs", "epochs"),
    *("batch_size", "accumulate", "optimizer", "learning_rate", "schedule", "warmup_steps"),
    *("weight_decay", "l2", "label_smoothing", "seed", "precision", "reference", "validation"),
    "small_epochs",
)
RUN_FLAGS = (
    *("max_steps", "max_minutes", "patience", "checkpoint_every_steps"),
    *("checkpoint_every_minutes", "keep_last", "keep_every", "iteration", "replicas"),
)


def main(paths: list[str]) -> None:
    from bareflow import jobs
    from bareflow.jobs.reporting import plain_scores

    recipe = jobs.plan(
        FLAGS.recipe,
        image_size=common.image_size(),
        freeze=None if FLAGS.freeze is None else tuple(FLAGS.freeze),
        **common.values(*RECIPE_FLAGS),
    )
    outcome = jobs.train(recipe, FLAGS.run_dir, **common.values(*RUN_FLAGS))
    if outcome.score:
        print(
            f"{console.score_line(plain_scores(outcome.score))} ({outcome.checkpoint})", flush=True
        )
    if outcome.report:
        run_dir = shlex.quote(str(outcome.run_dir))
        console.notice(
            f"Report: {outcome.report}\nNext:\n"
            f"  bareflow-evaluate --run_dir={run_dir}\n"
            f"  bareflow-predict --run_dir={run_dir} PHOTO_OR_FOLDER"
        )


def run() -> None:
    recipes = "".join(f"  {name:20}{recipe.summary}\n" for name, recipe in RECIPES.items())
    common.launch(main, f"{__doc__}\nRecipes:\n{recipes}\nFlags:")


if __name__ == "__main__":
    run()
