"""The run folder: run.json and its migrations, checkpoints, and who may write."""
