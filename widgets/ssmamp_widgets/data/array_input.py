"""The input widget for one array: an upload, and a menu of its variables, sheets or columns."""

import io
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import ipywidgets

from ssmamp_widgets import files
from ssmamp_widgets.controls import Choice, Controls
from ssmamp_widgets.data.upload import Upload
from ssmamp_widgets.page import add_classes
from ssmamp_widgets.worker import Worker

_SIZE_LIMIT_HINT = "In a terminal, run: ssmamp solve A_FILE Y_FILE -o x.npy"


class _Option(NamedTuple):
    """A menu item: `array`, or its column at `column_index`."""

    label: str
    array: files.LabelledArray
    column_index: int | None = None


class ArrayInput(ipywidgets.Box):  # type: ignore[misc]
    """An upload area and a menu that together select one array.

    A file that cannot be read, or whose array is invalid, leaves the selection unchanged.

    Parameters
    ----------
    role : str
        "A" or "y". A variable of this name is selected by default. For y, the menu also lists
        the columns of tables.
    label : str
        The title of the upload area.
    on_change : callable
        Called without arguments after `array` changes.

    Attributes
    ----------
    array : LabelledArray or None
        The selected array, or None if there is none yet.
    """

    def __init__(self, role: str, label: str, on_change: Callable[[], object]) -> None:
        self.upload = Upload(label, files.READERS, self._on_upload, _SIZE_LIMIT_HINT)
        super().__init__([self.upload])
        add_classes(self, "ssm-box ssm-column ssm-source")
        self.menu = Controls()
        self.menu.on_change(lambda values: self._select_option(values[role]))
        self.worker = Worker(self.set_file, on_error=lambda error: self.upload.reject(str(error)))
        self.file = files.ArrayFile("", {})
        self.array: files.LabelledArray | None = None
        self._role, self._on_change = role, on_change
        self._file_options: dict[str, _Option] = {}
        self._table_options: dict[str, _Option] = {}
        self._key = ""
        self._option: _Option | None = None
        self._lock = threading.RLock()  # Each file is read on a separate thread.

    def set_file(self, file: files.ArrayFile) -> None:
        """Replace the current file with `file`, and select its default variable."""
        with self._lock:
            self.file, self._file_options = file, {}
            for name, array in file.variables.items():
                label = file.describe(name) if name else f"{file.name}, whole"
                self._file_options[name or "file"] = _Option(label, array)
                if self._role == "y":
                    self._file_options |= _list_columns(array, f"file/{name}")
            variable = file.get_default_variable(self._role)
            self._define_menu("" if variable is None else variable or "file")
            self._show_status()

    def offer_columns(self, table: files.LabelledArray | None) -> None:
        """List the named columns of `table`, which is A, in the menu instead of the last A's."""
        with self._lock:
            self._table_options = _list_columns(table, "A") if table else {}
            self._define_menu(self._key if self.file.name else self._key or "A/y")

    def _on_upload(self, name: str, content: io.BytesIO) -> None:
        def parse_upload() -> Iterator[files.ArrayFile]:
            file = files.parse_file(name, content)
            if file.get_default_variable(self._role) is not None:
                file.select_array(self._role, None).check()
            yield file

        self.worker.submit(parse_upload)

    def _define_menu(self, key: str) -> None:
        """Rebuild the menu, and select `key` if it is still an option."""
        options = self._file_options | self._table_options
        labels = {"": "Choose…"} | {key: option.label for key, option in options.items()}
        key = key if key in options else ""
        title = "Which column is y?" if not self.file.name else f"Which array is {self._role}?"
        self.menu.define_fields(Choice(self._role, title, key, labels, "menu"))
        self.children = [self.upload, self.menu] if len(options) > 1 else [self.upload]
        self._select_option(key)

    def _select_option(self, key: str) -> None:
        with self._lock:
            option = (self._file_options | self._table_options).get(key)
            if option is self._option:
                return
            self._key, self._option = key, option
            self.array = option and option.array
            if option and option.column_index is not None:
                self.array = option.array.select_column(option.column_index)
            self._on_change()
            if not self.upload.is_loading:
                self._show_status()

    def _show_status(self) -> None:
        prompt = f"{self.file.name}: choose an array below" if self.file.name else ""
        self.upload.accept_file(self.array.describe() if self.array else prompt)


def _list_columns(table: files.LabelledArray, key_prefix: str) -> dict[str, _Option]:
    """Return a menu item for each column name of `table` that is unique, if it has several."""
    names, counts = table.column_names, Counter(table.column_names)
    return {
        f"{key_prefix}/{name}": _Option(f"{name} ({table.source})", table, index)
        for index, name in enumerate(names)
        if len(names) > 1 and counts[name] == 1
    }
