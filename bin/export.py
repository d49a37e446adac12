"""Write a run's model for use without bareflow: uint8 `images` in, `probabilities` out.

bareflow-export --run_dir=RUN --format=onnx --output=model.onnx
"""

from absl import flags

from bareflow.bin import common, flag_definitions

FLAGS = flags.FLAGS

flags.DEFINE_string("run_dir", None, "The run's folder.", required=True)
flags.DEFINE_enum(
    "format",
    None,
    ["saved_model", "tflite", "onnx", "safetensors"],
    "safetensors holds the plain weights, for --init.",
    required=True,
)
flags.DEFINE_string("output", None, "The file to write, or folder for saved_model.", required=True)
flags.DEFINE_bool("overwrite", False, "Replace an earlier export.")
flag_definitions.define_checkpoint()


def main(paths: list[str]) -> None:
    model = common.load_run()
    with common.silenced():  # The converters chatter, whatever the log level.
        model.export(FLAGS.format, FLAGS.output, FLAGS.overwrite)
    print(f"Wrote {FLAGS.output}")


def run() -> None:
    common.launch(main, __doc__)


if __name__ == "__main__":
    run()
