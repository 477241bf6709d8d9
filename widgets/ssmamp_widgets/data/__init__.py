"""Views of user-supplied input: a matrix with its measurements, or a photograph."""

from ssmamp_widgets.data.upload import Upload
from ssmamp_widgets.data.your_data import YourData

__all__ = ["Upload", "YourData"]
