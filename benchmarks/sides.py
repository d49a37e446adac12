"""One side of a comparison, in a process of its own. `steps.py` starts it and takes its times.

It reads a case as JSON, and then numbers of steps, one to a line. To each it answers with the
seconds that a step took, and its peak memory.
"""

import json
import os
import re
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np


def examples(case, count):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (count, *case["shape"]), np.uint8)
    return images, np.arange(count) % case["classes"]


def calls(case, steps):
    """What each call of `predict` gets. At Keras's own batch of 32, one call takes everything."""
    images, _ = examples(case, steps * case["batch"])
    return [images] if case["batch"] == 32 else np.split(images, steps)


def bareflow_side(case, **options):
    from bareflow import datasets, engine, jobs
    from bareflow import layers as L
    from bareflow.datasets.dataset import Rows
    from bareflow.engine.hardware import compute_type
    from bareflow.jobs.assembly import create_trainer
    from bareflow.jobs.networks import create_network
    from bareflow.recipes import CUSTOM, RECIPES

    batch, classes = case["batch"], tuple(map(str, range(case["classes"])))
    spec = RECIPES.get(case["name"], CUSTOM).spec
    spec = replace(spec, model=case["model"], batch_size=batch, **options)
    net = create_network(spec, len(classes))
    if case["predict"]:
        dtype = compute_type(spec.precision, spec.reference)
        L.build(net, tuple(case["shape"]))
        normalization = engine.Normalization((120.0, 115.0, 105.0), (58.0,))
        classifier = engine.Classifier(net, classes, normalization, dtype, spec.reference, True)
        model = jobs.Model(classifier, datasets.ImageFormat(*case["shape"]), "")
        return lambda steps: sum(timed(model.predict, call) for call in calls(case, steps))

    # One long epoch over a few images, so that only steps are timed, as on the other sides.
    images, labels = examples(case, batch * 4)
    rows = np.arange(min(batch * 2_000, 200_000 // batch * batch)) % len(labels)
    train = datasets.Split("train", Rows(images, rows), labels[rows])
    data = datasets.Dataset("noise", classes, train, None, None, "")
    trainer = create_trainer(spec, net, data)

    def run(steps):
        limits = engine.Limits(100, max_steps=trainer.state.progress.step + steps)
        with trainer.running(limits) as loop:
            began, ends = time.perf_counter(), []
            list(loop.epochs(lambda: ends.append(time.perf_counter())))
        return ends[-1] - began

    return run


def keras_side(case, policy="float32", onednn=False):
    if onednn:  # TensorFlow's own default is to use it only on the newest CPUs.
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    import keras
    from keras_twins import twin

    keras.mixed_precision.set_global_policy(policy)
    model, batch = twin(case["name"], case["shape"], case["classes"]), case["batch"]

    def run(steps):
        if case["predict"]:
            return sum(timed(model.predict, call, verbose=0) for call in calls(case, steps))
        images, labels = examples(case, steps * batch)
        times = []
        clock = lambda *_: times.append(time.perf_counter())  # noqa: E731
        stopwatch = keras.callbacks.LambdaCallback(on_epoch_begin=clock, on_epoch_end=clock)
        model.fit(images, labels, batch, verbose=0, callbacks=[stopwatch])
        return times[1] - times[0]

    return run


def torch_side(case, compiled=False):
    import torch
    from torch_twins import twin

    net = twin(case["description"], case["shape"])
    if case["name"] == "dogs_vs_cats_vgg16":
        options = {"momentum": 0.9, "nesterov": True, "weight_decay": 0.001}
        optimizer = torch.optim.SGD(net.parameters(), 0.01, fused=True, **options)
    else:
        optimizer = torch.optim.Adam(net.parameters(), 1e-4, fused=True)
    forward = torch.compile(net) if compiled else net

    def train(images, labels):
        for x, y in zip(images.split(case["batch"]), labels.split(case["batch"]), strict=True):
            with torch.autocast("cpu", torch.bfloat16, enabled=case["bfloat16"]):
                loss = torch.nn.functional.cross_entropy(forward(x.permute(0, 3, 1, 2) / 255), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return lambda steps: timed(train, *map(torch.from_numpy, examples(case, steps * case["batch"])))


def timed(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def peak_kilobytes():
    # getrusage would count the memory of the parent process too.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


SIDES = {
    "bareflow": bareflow_side,
    "bareflow_float32": lambda case: bareflow_side(case, precision="float32"),
    "reference": lambda case: bareflow_side(case, reference=True),
    "keras": keras_side,
    "keras_bfloat16": lambda case: keras_side(case, "mixed_bfloat16"),
    "keras_onednn": lambda case: keras_side(case, onednn=True),
    "torch": torch_side,
    "torch_compiled": lambda case: torch_side(case, compiled=True),
}

if __name__ == "__main__":
    run = SIDES[sys.argv[1]](json.loads(input()))
    for steps in map(int, sys.stdin):
        seconds = run(steps) / steps
        print(json.dumps([seconds, peak_kilobytes()]), flush=True)
