"""Trains the Keras twin of `dogs_vs_cats_vgg16` on bareflow's own split, for a check of accuracy.

python benchmarks/pets_twin.py --data=dogs-vs-cats --image_size=64
"""

import keras
import keras_twins
from absl import app, flags

from bareflow import datasets, jobs
from bareflow.jobs.planning import new_spec
from bareflow.jobs.trained_on import load_data

DATA = flags.DEFINE_string("data", None, "The pet photos.", required=True)
SIDE = flags.DEFINE_integer("image_size", 64, "The side in pixels.")
SEED = flags.DEFINE_integer("seed", 0, "Of the split and of Keras.")


def main(_):
    size = (SIDE.value, SIDE.value)
    request = jobs.plan("dogs_vs_cats_vgg16", data=DATA.value, image_size=size, seed=SEED.value)
    spec, _ = new_spec(request.flags, datasets.Source)
    data = load_data(spec)
    train, validation, test = (
        (s.inputs[:], s.labels) for s in (data.train, data.validation, data.test)
    )
    keras.utils.set_random_seed(SEED.value)
    model = keras_twins.twin(spec.recipe, spec.image_format.shape, len(data.classes))
    best = keras.callbacks.EarlyStopping(
        "val_accuracy", patience=spec.epochs, restore_best_weights=True
    )
    model.fit(*train, spec.batch_size, spec.epochs, 2, [best], validation_data=validation)
    print(
        f"Test accuracy of the best epoch by validation: {model.evaluate(*test, verbose=0)[1]:.2%}"
    )


if __name__ == "__main__":
    app.run(main)
