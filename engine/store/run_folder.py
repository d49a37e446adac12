"""The folder that holds a run: who may write to it, and the files beside the checkpoints."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from ...errors import BareflowError
from ...files import sync, write_atomically
from .checkpoints import STATE_FILE, Checkpoints, Saved

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
BACKBONE_FILE = "backbone.safetensors"
"""A run on cached features keeps the frozen network that made them here, once."""


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if "://" in str(path):
            raise BareflowError(f"A run folder must be on a mounted disk, which {path} is not.")
        self.path = Path(path).expanduser()
        self.checkpoints = Checkpoints(self.path.resolve() / "checkpoints")

    def has_begun(self) -> bool:
        """Whether anything shows that the run once saved. It must then never start over."""
        history = self.path / "history.csv"
        return bool(
            self.checkpoints.list()
            or (self.checkpoints.folder / STATE_FILE).exists()
            or (history.is_file() and history.read_bytes().count(b"\n") > 1)
        )

    def read_record(self) -> dict[str, Any]:
        """The contents of run.json."""
        file = self.path / "run.json"
        try:
            record = json.loads(file.read_bytes())
            version = record["bareflow_format"]
        except (FileNotFoundError, NotADirectoryError):
            problem = "has no run.json" if self.path.exists() else "does not exist"
            raise BareflowError(f"{self.path} is not a run folder: it {problem}.") from None
        except (ValueError, KeyError, TypeError):
            raise BareflowError(f"{file} is damaged, or was not written by bareflow.") from None
        if version != FORMAT_VERSION:
            raise BareflowError(
                f"{self.path} has run format {version}, and this bareflow reads up to "
                f"{FORMAT_VERSION}. It was written by a newer one: upgrade bareflow."
            )
        return record

    def write_record(self, record: dict[str, Any]) -> None:
        text = json.dumps(
            {"bareflow_format": FORMAT_VERSION, **record}, indent=1, ensure_ascii=False
        )
        write_atomically(self.path / "run.json", text + "\n")
        self.checkpoints.folder.mkdir(exist_ok=True)
        sync(self.path)

    def check_is_ours(self) -> None:
        """Refuse a folder of other files. Hidden files and a job's own logs may be there."""
        if (self.path / "run.json").exists():
            self.read_record()
        elif self.path.is_file():
            raise BareflowError(f"{self.path} is a file. --run_dir must name a folder.")
        elif others := [
            entry.name
            for entry in (self.path.iterdir() if self.path.exists() else ())
            if not entry.name.startswith(".") and entry.suffix not in (".log", ".out", ".err")
        ]:
            raise BareflowError(
                f"{self.path} holds other files ({min(others)}) and no run.json, so it is left "
                "alone. Give --run_dir a new or empty folder."
            )

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be the folder's only writer. The system drops the lock if the process dies."""
        self.check_is_ours()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path.resolve() / ".bareflow.lock", 0, is_singleton=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise BareflowError(
                f"Another process is training in {self.path}. Let it end, or use another --run_dir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def log_event(self, event: str, **details: Any) -> None:
        """Add to the side log. It holds what differs between runs, and nothing resumes from it."""
        with (self.path / "log.jsonl").open("a") as file:
            print(json.dumps({"time": round(time.time(), 3), "event": event, **details}), file=file)

    def events(self) -> Iterator[dict[str, Any]]:
        file = self.path / "log.jsonl"
        for line in file.read_bytes().splitlines() if file.exists() else ():
            try:
                yield json.loads(line)
            except ValueError:  # A kill or a full disk can cut a line short.
                continue

    def epoch_checkpoint(self, epoch: int) -> Saved:
        kept = {saved.epoch: saved for saved in self.checkpoints.list() if saved.epoch}
        if epoch not in kept:
            listing = ", ".join(map(str, kept)) or "none"
            raise BareflowError(f"{self.path} did not keep epoch {epoch}. Epochs kept: {listing}.")
        return kept[epoch]

    def sibling(self, epoch: int) -> "RunFolder":
        path = self.path if self.path.name not in ("", "..") else self.path.resolve()
        return RunFolder(path.with_name(f"{path.name}-from-{epoch}"))

    def branch(self, epoch: int) -> "RunFolder":
        """The run that goes on from the end of `epoch`, begun now if it is not there yet."""
        branch = self.sibling(epoch)
        if not branch.has_begun():
            record, saved = self.read_record(), self.epoch_checkpoint(epoch)
            self.checkpoints.read(saved)
            with branch.claim():
                branch.write_record(record)
                for file in self.path.glob(BACKBONE_FILE):
                    write_atomically(branch.path / file.name, file.read_bytes())
                branch.checkpoints.copy_from(self.checkpoints, saved)
        log.info("Going on from epoch %d of %s in %s", epoch, self.path, branch.path)
        return branch
