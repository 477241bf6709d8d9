"""File uploads in the Your data view and in the photograph lesson."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import expect

import ssmamp_core as ssm
from tests.browser import explorer_page


def test_uploaded_16_mb_problem_downloads_same_estimate_as_solve(page, dashboard, tmp_path):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(1024, 2048))
    y = A @ (rng.normal(size=2048) * (rng.random(2048) < 0.1)) + 0.3 * rng.normal(size=1024)
    np.save(tmp_path / "<b>A.npy", A)
    np.savetxt(tmp_path / "y.csv", y)
    with (tmp_path / "huge.npy").open("wb") as file:
        file.truncate(201 * 2**20)

    page.goto(dashboard.url + "?view=data")
    view = page.locator(".ssm-your-data")
    view.get_by_label("Matrix A").set_input_files(tmp_path / "huge.npy")
    expect(view).to_contain_text("200 MB at most. In a terminal, run: ssmamp solve")

    view.get_by_label("Matrix A").set_input_files(tmp_path / "<b>A.npy")
    view.get_by_label("Measurements y").set_input_files(tmp_path / "y.csv")
    expect(view).to_contain_text("<b>A.npy: 1024 × 2048")
    expect(view).to_contain_text("Converged")
    expect(view.locator('.ssm-plot[data-state="drawn"]')).to_have_count(3)
    with page.expect_download() as download:
        view.get_by_role("button", name="Download x").click()
    np.testing.assert_allclose(np.load(download.value.path()), ssm.solve(A, y).x, atol=1e-9)

    explorer_page.click_option(page, "intercept", "fitted")
    expect(view).to_contain_text(", intercept ")
    expect(view.locator(".ssm-recovery .js-line").first).to_be_attached()

    view.get_by_role("button", name="Use this spectrum").click()
    expect(page.get_by_text("The curves use the spectrum and the δ of <b>A.npy")).to_be_visible()


def test_named_table_is_solved_for_the_chosen_column_with_names_as_text(page, dashboard, tmp_path):
    rng = np.random.default_rng(1)
    names = ["<b>dose</b>", "$a^2$ &amp;", "=1+1"]
    table = pd.DataFrame(rng.normal(size=(50, 3)) * [1, 1, 1e6], columns=names)
    table["price"] = table @ [2, 0, 1e-6] + 7 + 0.1 * rng.normal(size=50)
    table.to_csv(tmp_path / "study.csv")

    page.goto(dashboard.url + "?view=data")
    view = page.locator(".ssm-your-data")
    view.get_by_label("Matrix A").set_input_files(tmp_path / "study.csv")
    expect(view).to_contain_text("skipped column 1 (row numbers)")
    view.get_by_label("Which column is y?").select_option(label="price (study.csv)")
    expect(view).to_contain_text("set Intercept to Fitted")
    explorer_page.click_option(page, "intercept", "fitted")
    expect(view.locator(".ssm-entries tbody th")).to_have_text(["(intercept)", *names])
    expect(view.locator(".ssm-nonzero th")).to_have_text(names[::2])
    expect(view.locator(".ssm-recovery .xtick text")).to_have_text(names)
    with page.expect_download() as download:
        view.get_by_role("button", name="Download the table").click()
    entries = pd.read_csv(download.value.path())
    assert entries["name"].tolist() == ["(intercept)", *names[:2], "'=1+1"]
    np.testing.assert_allclose(entries["estimate"] * [1, 1, 1, 1e6], [7, 2, 0, 1], atol=0.06)


def drop_file(target, name, text):
    data_transfer = target.page.evaluate_handle(
        """([name, text]) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([text], name));
          return transfer;
        }""",
        [name, text],
    )
    target.dispatch_event("drop", {"dataTransfer": data_transfer})


def test_state_survives_invalid_file_and_view_switch(page, dashboard, tmp_path):
    page.goto(dashboard.url + "?view=data")
    view = page.locator(".ssm-your-data")
    view.get_by_role("button", name="Try a simulated example").click()
    expect(view).to_contain_text("Converged")

    drop_file(view.get_by_label("Measurements y"), "rows.csv", "0,0.5\n1,0.7\n2,0.1\n")
    message = view.locator(".ssm-upload .ssm-warning")
    expect(message).to_contain_text("looks like row numbers")
    expect(message).to_contain_text("Still in use: simulated example")
    expect(view).to_contain_text("Converged")
    drop_file(message, "short.csv", "0.5\n0.7\n0.1\n")
    expect(view).to_contain_text("y needs 256 rows")
    expect(view.locator(".ssm-stale")).to_have_count(3)
    expect(view.get_by_role("button", name="Download x")).to_be_visible()

    # Delay reading the file until the other view is open.
    page.evaluate("""() => {
      const read = Blob.prototype.arrayBuffer;
      const gate = new Promise((resolve) => (window.release = resolve));
      Blob.prototype.arrayBuffer = function () { return gate.then(() => read.call(this)); };
    }""")
    np.save(tmp_path / "tall.npy", np.random.default_rng(0).normal(size=(30_000, 20)))
    view.get_by_label("Matrix A").set_input_files(tmp_path / "tall.npy")
    expect(view).to_contain_text("Waiting for the new file")
    explorer_page.click_option(page, "view", "curves")
    expect(view).to_be_hidden()
    page.evaluate("release()")
    explorer_page.click_option(page, "view", "data")
    expect(view).to_contain_text("tall.npy: 30000 × 20")


def test_photograph_lesson_handles_transparency_and_escapes_file_name(page, dashboard, tmp_path):
    image = Image.new("RGBA", (256, 256))
    image.paste("black", (0, 0, 100, 256))
    image.save(path := tmp_path / "<b>$a^2$ &amp;.png")
    page.goto(dashboard.url + "07_photograph.ipynb")
    page.get_by_label("Your own photograph").set_input_files(path)
    page.wait_for_function("""() => {
      const row = document.querySelector(".ssm-graph").data?.[0].z[0];
      return row?.[0] === 0 && row.at(-1) === 1;
    }""")
    with page.expect_download() as download:
        page.get_by_role("button", name="SVG").first.click()
    assert path.name in "".join(ElementTree.parse(download.value.path()).getroot().itertext())
