"""The photograph panel's curves are visible, and its uploads are kept and described."""

import pytest
from PIL import Image
from ssmamp_widgets.data import photograph
from ssmamp_widgets.data.camera import ImagingProblem, load_sample_photograph

from tests.widgets.test_your_data import encode_image, upload_file


@pytest.mark.parametrize("by_matvecs", [False, True])
def test_method_that_converges_in_one_iteration_has_a_marker(by_matvecs):
    result = ImagingProblem(load_sample_photograph(), 128, 0.5, 1, 40).solve_least_squares(100)
    assert len(result.psnr) == 1
    (trace,) = photograph.plot_psnr({"Least squares": result}, by_matvecs).data
    assert "markers" in trace.mode and trace.marker.size[-1] > 0


def test_every_upload_stays_in_the_menu_and_the_status_follows_the_selection(monkeypatch):
    def draw_original(panel, **settings):
        return [photograph.plot_image.spec(panel._photographs[settings["photograph"]], "")] * 6

    monkeypatch.setattr(photograph.Photograph, "_draw", draw_original)
    panel = photograph.Photograph()
    for name, level in ("grass.png", 51), ("sky.png", 102), ("sky.png", 153):
        upload_file(panel.upload, name, encode_image(Image.new("L", (8, 8), level)).read())
    names = list(panel.controls.fields["photograph"].options.values())
    assert names == ["Cameraman", "grass.png", "sky.png", "sky.png (3)"]

    panel.controls.set(photograph=1)
    panel.wait()
    assert panel.plots[0].spec["data"][0]["z"].mean() == pytest.approx(0.2)
    upload_file(panel.upload, "notes.png", b"text")
    assert "Still in use: grass.png" in panel.upload.status
    panel.controls.set(photograph=0)
    assert panel.upload.status == ""
    upload_file(panel.upload, "notes.png", b"text")
    assert "Still in use" not in panel.upload.status
