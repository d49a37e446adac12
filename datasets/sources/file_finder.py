"""Which image a table's cell means."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from ..examples import class_name, name_as_text
from .listing import IMAGE_SUFFIXES, Folder, second_paths

_ELSEWHERE = re.compile(r"/|[a-zA-Z][\w+.-]*:/")  # an absolute path, a drive or an address
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which Label Studio puts before a file's name


def has_image_suffix(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


class FileFinder:
    """Finds the images below a folder by their path, or else by the end of a path."""

    def __init__(self, root: Path, folder: Folder) -> None:
        self._root, self._folder = root, folder
        self._files = set(folder.all_images())
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        self._by_upload_name: dict[str, list[str]] = defaultdict(list)
        self._folder_endings = {""}
        for file in sorted(self._files - second_paths(folder, self._files)):
            parts = name_as_text(file).casefold().split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                self._folder_endings.add(ending.rpartition("/")[0])
                for key in {ending, ending.rpartition(".")[0] or ending}:
                    self._by_ending[key].append(file)
            upload_name = re.sub(r"[^-\w.]", "", parts[-1].replace(" ", "_"))
            if upload_name != parts[-1]:
                self._by_upload_name[upload_name].append(file)

    def exact(self, cell: str) -> str | None:
        """The file, if the cell is its path from the folder or its absolute path."""
        name = cell.replace("\\", "/").removeprefix("./")
        path = posixpath.join(self._folder.path, name)
        if path in self._files:
            return path
        try:
            return path if name.startswith(("/", "../")) and (self._root / path).is_file() else None
        except OSError:  # Any cell is tried, and a long one is no file's name.
            return None

    def matches(self, cell: str) -> list[str]:
        if file := self.exact(cell):
            return [file]
        name = class_name(cell.replace("\\", "/")).casefold()
        if _ELSEWHERE.match(name) or name.startswith("../"):
            return self._moved(name) or self._moved(unquote(name).replace("?d=", "").split("?")[0])
        name = posixpath.normpath(name) if "/" in name else name
        # A path may start with the name of the table's own folder.
        inside = name.removeprefix(f"{name_as_text(self._folder.name).casefold()}/")
        if name not in self._by_ending and inside != name and self.exact(cell[-len(inside) :]):
            return self.matches(cell[-len(inside) :])
        # pandas writes the id 7 as 7.0 once its column has had a gap.
        return self._by_ending.get(name) or self._by_ending.get(name.removesuffix(".0"), [])

    def looks_like_one(self, cell: str) -> bool:
        return has_image_suffix(cell) or bool(self.matches(cell))

    def _moved(self, path: str) -> list[str]:
        """A path from another computer, of which as many folders count as are here too."""
        folders, _, name = path.rpartition("/")
        while folders not in self._folder_endings:
            folders = folders.partition("/")[2]
        if found := self._by_ending.get(posixpath.join(folders, name)):
            return found
        if "/upload/" not in path:
            return []
        original = _UPLOAD_PREFIX.sub("", name)
        return (
            self._by_ending.get(name)
            or self._by_ending.get(original)
            or self._by_upload_name.get(original, [])
        )
