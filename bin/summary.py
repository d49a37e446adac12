"""Show a network: each layer's output shape, parameters and multiply-adds. It needs no data.

bareflow-summary --recipe=mnist_cnn [--ops] [--profile]
bareflow-summary --model=my_net.py:network --image_size=64 --classes=5
bareflow-summary --run_dir=RUN
"""

import json
import logging
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from absl import flags

from bareflow.bin import common, flag_definitions
from bareflow.errors import BareflowError
from bareflow.preprocessing import Preprocessing
from bareflow.recipes import CUSTOM, RECIPES
from bareflow.reports import console

if TYPE_CHECKING:
    from bareflow.engine.tools.ops_view import Traced
    from bareflow.layers import Layer, Shape

FLAGS = flags.FLAGS
log = logging.getLogger("bareflow")

flags.DEFINE_string("run_dir", None, "A run's network.")
flags.DEFINE_integer("classes", None, "How many outputs, in place of the usual number.", 2)
flags.DEFINE_integer("batch_size", None, "For --ops and --profile.", 1)
flags.DEFINE_bool("ops", False, "List the TensorFlow ops of each layer, forward and backward.")
flags.DEFINE_bool("profile", False, "Measure each layer's time and GFLOP/s in a training step.")
flags.DEFINE_bool("json", False, "Print JSON.")
flag_definitions.define_options("recipe", "model", "width", "image_size", "precision", "reference")


def main(paths: list[str]) -> None:
    from bareflow import engine, layers
    from bareflow.engine.hardware import compute_type
    from bareflow.engine.tools.ops_view import trace_layers
    from bareflow.engine.tools.sizes import summarize

    if not (FLAGS.ops or FLAGS.profile):
        flag_definitions.refuse(
            ("batch_size", "precision", "reference"), "without --ops or --profile"
        )
    if bool(FLAGS.run_dir) == bool(FLAGS.recipe or FLAGS.model):
        raise BareflowError("Give --recipe or --model, or else --run_dir.")
    net, shape, batch_size = _stored_network() if FLAGS.run_dir else _named_network()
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
        reference = bool(FLAGS.reference)
        dtype = compute_type(FLAGS.precision or "auto", reference)
        classifier = engine.Classifier(
            layers.build(net, shape), (), dtype=dtype, reference=reference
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


def _stored_network() -> tuple["Layer", "Shape", int]:
    from bareflow.engine.store.run_folder import RunFolder
    from bareflow.jobs.opening import network_in

    flag_definitions.refuse(("classes", "width", "image_size"), "to a run's own network")
    record = RunFolder(FLAGS.run_dir).read_whole_record()
    shape = Preprocessing.from_json(record["preprocessing"]).image_format.shape
    return network_in(record), shape, record["settings"]["batch_size"]


def _named_network() -> tuple["Layer", "Shape", int]:
    from bareflow import models
    from bareflow.jobs.networks import create_network

    users = (r for r in RECIPES.values() if r.spec.model == FLAGS.model and r.spec.image_size)
    recipe = RECIPES[FLAGS.recipe] if FLAGS.recipe else next(users, CUSTOM)
    spec = replace(recipe.spec, **flag_definitions.given("model", "width", "image_size"))
    pretrained = models.PRETRAINED.get(spec.model)
    side = pretrained.size if pretrained and recipe is CUSTOM else 224
    size = asked = spec.image_size or (side, side)
    if architecture := models.ARCHITECTURES.get(spec.model):
        size = architecture.nearest_size(asked)
        if size != asked:
            message = "%s takes multiples of %d pixels, so %s becomes %s."
            log.info(message, spec.model, architecture.multiple, _times(asked), _times(size))
    shape = (*size, 3 if pretrained else spec.channels)
    usual = 1000 if recipe is CUSTOM and spec.model in models.ARCHITECTURES else recipe.classes
    return create_network(spec, FLAGS.classes or usual), shape, spec.batch_size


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
