"""The widget that lists the entries of x."""

from importlib.resources import files

import traitlets

from ssmamp_widgets.files import EntryListing
from ssmamp_widgets.page import PageWidget, bundle_scripts

MAX_ROWS = 500
"""The maximum number of entries that the page lists."""

_PACKAGE_DIRECTORY = files("ssmamp_widgets.data")


class EntryTable(PageWidget):
    """A scrolling table that displays an `EntryListing` as plain text."""

    _esm = bundle_scripts() + (_PACKAGE_DIRECTORY / "entry_table.js").read_text("utf-8")
    _css = PageWidget._css + (_PACKAGE_DIRECTORY / "data.css").read_text("utf-8")
    listing = traitlets.Dict().tag(sync=True)
    stale = traitlets.Bool(help="Dims a table computed from earlier files.").tag(sync=True)

    def show(self, listing: EntryListing, stale: bool) -> None:
        """Replace the table with `listing`."""
        self.update(listing=listing._asdict(), stale=stale)
