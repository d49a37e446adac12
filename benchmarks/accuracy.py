"""Time to a good model: `bareflow-train` as a whole process, beside the Keras job it replaces.

The folder holds mnist, cifar10-jpeg, dogs-vs-cats and fruits-360. Keras's pet job is run whole.
Its long jobs are a step's time, taken around our runs, times their number of steps.

  python benchmarks/accuracy.py --data=FOLDER [--only=pets,fruits,cifar,cifar_long,mnist]
"""

import json
import statistics
import tempfile
from pathlib import Path

import steps
from absl import app, flags
from processes import bareflow, keras_job, timed

DATA = flags.DEFINE_string("data", None, "The folder of data sets.", required=True)
SEEDS = flags.DEFINE_integer("seeds", 3, "How many runs of each job but the long one.")

LONG = ["--model=long_cnn", "--width=80", "--epochs=11", "--small_epochs=9", "--batch_size=500"]
LONG += ["--learning_rate=0.28", "--label_smoothing=0.1", "--validation=0"]
# Our flags; and Keras's recipe, with its steps in an epoch and its epochs.
JOBS = {
    "pets": ([], None),
    "fruits": (["--data=fruits-360"], ("fruits_inception", 66 * 10)),
    "cifar": (["--data=cifar10-jpeg", "--recipe=cifar10_fast"], ("cifar10_vgg", 391 * 30)),
    "mnist": (["--data=./mnist"], ("mnist_vgg", 469 * 10)),
    "cifar_long": (
        ["--data=cifar10-jpeg", "--recipe=cifar10_fast", *LONG],
        ("cifar10_vgg", 391 * 30),
    ),
}


def link_pets(folder, seed):
    """200 photos of each kind to learn from, different for each seed, and the others to score."""
    for kind in ("cat", "dog"):
        for number, file in enumerate(
            sorted(Path(DATA.value).glob(f"dogs-vs-cats/train/{kind}.*"))
        ):
            target = folder / ("few" if number // 200 == seed else "others") / kind
            target.mkdir(parents=True, exist_ok=True)
            (target / file.name).symlink_to(file.resolve())


def run_ours(name, seed, folder):
    arguments, scoring = [*JOBS[name][0], f"--seed={seed}"], []
    if name == "pets":
        link_pets(folder, seed)
        arguments, scoring = (
            [*arguments, f"--data={folder / 'few'}"],
            [f"--data={folder / 'others'}"],
        )
    # CIFAR's photos stay decoded from run to run, since Keras is given arrays.
    cache = {} if name.startswith("cifar") else {"BAREFLOW_CACHE": str(folder / "cache")}
    options = {"cwd": DATA.value, **cache}
    seconds, printed = timed(
        bareflow("train", f"--run_dir={folder / 'run'}", *arguments), **options
    )
    if not scoring:
        return seconds, float(printed.split()[2].rstrip("%,"))
    _, printed = timed(
        bareflow("evaluate", f"--run_dir={folder / 'run'}", "--json", *scoring), **options
    )
    return seconds, 100 * json.loads(printed)["accuracy"]


def compare(name):
    recipe, count = JOBS[name][1] or (None, 0)
    peer = recipe and steps.Side("keras", steps.recipe_case(recipe))
    ours, theirs = [], [peer.run(5 * peer.steps) * count] if peer else []
    for seed in range(1 if name == "cifar_long" else SEEDS.value):
        with tempfile.TemporaryDirectory() as folder:
            ours.append(run_ours(name, seed, Path(folder)))
            if peer:
                theirs.append(peer.run(5 * peer.steps) * count)
            elif not theirs:
                theirs.append(timed(keras_job("transfer", Path(folder, "few"), 200))[0])
    if peer:
        peer.process.communicate()
    times, accuracies = zip(*ours, strict=True)
    seconds, keras = statistics.median(times), statistics.median(theirs)
    print(
        f"{name}: accuracy {', '.join(f'{value:.2f}%' for value in accuracies)}; "
        f"{seconds:.1f} s ({min(times):.1f}–{max(times):.1f}); "
        f"Keras {keras:.0f} s; {keras / seconds:.1f}×",
        flush=True,
    )


def main(_):
    for name in steps.ONLY.value or JOBS:
        compare(name)


if __name__ == "__main__":
    app.run(main)
