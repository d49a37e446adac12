"""Show a network: each layer's output shape, parameters and multiply-adds. It needs no data.

bareflow-summary --recipe=mnist_cnn [--ops] [--profile]
bareflow-summary --model=my_net.py:network --image_size=64 --classes=5
bareflow-summary --run_dir=RUN
"""

import json
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from absl import flags

from bareflow.bin import common
from bareflow.errors import BareflowError
from bareflow.recipes import RECIPES, Recipe
from bareflow.reports import console

if TYPE_CHECKING:
    from bareflow.engine.tools.ops_view import Traced
    from bareflow.layers import Layer, Shape

FLAGS = flags.FLAGS

flags.DEFINE_enum("recipe", None, list(RECIPES), "A recipe's network, for its own data.")
flags.DEFINE_string("model", None, "A built-in network, or my_net.py:function.")
flags.DEFINE_string("run_dir", None, "A run's network.")
flags.DEFINE_integer("classes", None, "How many outputs, in place of the usual number.", 2)
flags.DEFINE_integer("width", None, "Channels in the first block of fast_cnn or long_cnn.", 1, 4096)
flags.DEFINE_integer("batch_size", None, "For --ops and --profile.", 1)
flags.DEFINE_bool("ops", False, "List the TensorFlow ops of each layer, forward and backward.")
flags.DEFINE_bool("profile", False, "Measure each layer's time and GFLOP/s in a training step.")
flags.DEFINE_bool("json", False, "Print JSON.")
common.define_image_size()
common.define_precision()


def main(paths: list[str]) -> None:
    from bareflow import engine, layers
    from bareflow.engine.hardware import compute_type
    from bareflow.engine.tools.ops_view import trace_layers
    from bareflow.engine.tools.sizes import summarize

    net, shape, batch_size = _network()
    layers.sketch(net, shape)
    rows = summarize(net)
    result: dict[str, Any] = {
        "trainable_parameters": sum(row.trainable_parameters for row in rows),
        "total_parameters": sum(row.parameters for row in rows),
        "multiply_adds": sum(row.multiply_adds for row in rows),
        "input_shape": shape,
        "layers": [row._asdict() for row in rows],
    }
    traced = []
    if FLAGS.ops or FLAGS.profile:
        dtype = compute_type(FLAGS.precision, FLAGS.reference)
        classifier = engine.Classifier(
            layers.build(net, shape), (), dtype=dtype, reference=FLAGS.reference
        )
        traced = list(trace_layers(classifier, FLAGS.batch_size or batch_size, FLAGS.profile))
        result["ops"] = [asdict(unit) for unit in traced]
    if FLAGS.json:
        print(json.dumps(result))
        return
    console.print_table(
        ["layer", "kind", "output", "parameters", "multiply-adds"],
        [
            [
                row.path,
                row.kind,
                _times(row.output_shape),
                f"{row.parameters:,}",
                f"{row.multiply_adds:,}",
            ]
            for row in rows
        ],
        left=2,
    )
    print(
        f"\nInput {_times(shape)}: {result['total_parameters']:,} parameters, "
        f"{result['trainable_parameters']:,} trainable; {result['multiply_adds']:,} multiply-adds"
    )
    if FLAGS.ops:
        _print_ops(traced)
    if FLAGS.profile:
        _print_profile(traced)


def _network() -> tuple["Layer", "Shape", int]:
    from bareflow import jobs, models
    from bareflow.datasets import ImageFormat
    from bareflow.engine.store.run_folder import RunFolder
    from bareflow.jobs.assembly import create_network
    from bareflow.jobs.opening import image_format_in, network_in

    if bool(FLAGS.run_dir) == bool(FLAGS.recipe or FLAGS.model):
        raise BareflowError("Give --recipe or --model, or else --run_dir.")
    if FLAGS.run_dir:
        record = RunFolder(FLAGS.run_dir).read_record()
        return network_in(record), image_format_in(record).shape, record["settings"]["batch_size"]
    users = [
        recipe.name
        for recipe in RECIPES.values()
        if recipe.model == FLAGS.model and recipe.image_format
    ]
    if name := FLAGS.recipe or next(iter(users), None):
        recipe = jobs.plan(name, model=FLAGS.model, width=FLAGS.width)
    else:
        side = source.size if (source := models.PRETRAINED.get(FLAGS.model)) else 224
        recipe = Recipe(
            "custom", FLAGS.model, width=FLAGS.width, image_format=ImageFormat(side, side, 3)
        )
        recipe = replace(recipe, classes=1000 if FLAGS.model in models.NETWORKS else 10)
    assert recipe.image_format
    shape = (*(common.image_size() or recipe.image_format.shape[:2]), recipe.image_format.channels)
    return create_network(recipe, FLAGS.classes or recipe.classes), shape, recipe.batch_size or 32


def _print_ops(traced: list["Traced"]) -> None:
    for unit in traced:
        print(f"\n{' + '.join(unit.layers)}" + (f"  →  {unit.speed_up}" if unit.speed_up else ""))
        for title, ops in (("forward", unit.forward), ("backward", unit.backward)):
            for number, op in enumerate(ops):
                print(f"  {'' if number else title:10}{op}")


def _print_profile(traced: list["Traced"]) -> None:
    print("\nForward and backward, each layer timed alone")
    console.print_table(
        ["layer", "speed-up", "ms", "GFLOP/s"],
        [
            [
                unit.layers[0],
                unit.speed_up,
                f"{unit.milliseconds:.2f}",
                f"{unit.gflops:.0f}" if unit.gflops else "",
            ]
            for unit in traced
        ],
        left=2,
    )


def _times(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def run() -> None:
    common.launch(main, __doc__)


if __name__ == "__main__":
    run()
