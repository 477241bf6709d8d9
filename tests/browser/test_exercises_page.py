"""Exercise cells: editable on the static site, and read-only on the dashboard."""

import sys
from urllib.parse import quote

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser import custom_notebooks, explorer_page, harness
from tests.widgets.coding_lessons import CODING_LESSONS, read_solutions

SOLUTION = "def square(x):\n    return x * x\ncheck(square)"
ENDLESS_LOOP = "while True: print('looping')"
DASHBOARD_CODE = """import sys
from pathlib import Path
from ssmamp_widgets.server.dashboard import serve_dashboard
serve_dashboard(port=int(sys.argv[3]), open_browser=False, kernel_timeout=0, max_visitors=1,
                notebook_directory=Path(sys.argv[1]))"""
# The kernel answers in order, so the reply to the second request comes after any to the first.
SEND_EXECUTE_REQUEST_JS = """code => new Promise((resolve) => {
  const { kernelId } = JSON.parse(document.getElementById("jupyter-config-data").textContent);
  const socket = new WebSocket(`ws://${location.host}/api/kernels/${kernelId}/channels`);
  const send = (msg_type, content) => socket.send(JSON.stringify({
    channel: "shell", header: { msg_type, msg_id: msg_type, session: "test", version: "5.3" },
    parent_header: {}, metadata: {}, content,
  }));
  socket.onopen = () => {
    send("execute_request", { code, silent: false });
    send("comm_info_request", {});
  };
  socket.onmessage = ({ data }) => /comm_info_reply/.test(data) && resolve();
})"""


def replace_code(exercise, source):
    exercise.get_by_role("textbox").press("Control+a")
    exercise.page.keyboard.insert_text(source)


def click_button(exercise, name):
    exercise.get_by_role("button", name=name).click()


def test_exercise_is_edited_run_stopped_reloaded_downloaded_and_reset(page, site):
    injected_code = quote("print('injected')")
    url = f"{site.url}homework.html?square={injected_code}#square={injected_code}"
    page.goto(url)
    square, cube = (page.get_by_role("group", name=f"exercise {number}") for number in (1, 2))
    feedback, panel, cube_output = (page.locator(f"[data-cell='{index}']") for index in (2, 3, 4))
    editor = square.get_by_role("textbox")
    expect(editor).to_have_text(custom_notebooks.SQUARE_STUB, use_inner_text=True)

    # Tab passes through an editor, indents once the student types, and leaves again after Esc.
    editor.press("Tab")
    expect(square.get_by_role("button", name="Run")).to_be_focused()
    editor.press("Control+a")
    page.keyboard.type("def square(x):\nreturn x * y\n")
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("check(square)")
    for key in "Shift+Enter", "Escape", "Tab":
        page.keyboard.press(key)
    expect(square.get_by_role("button", name="Run")).to_be_focused()
    expect(feedback).to_contain_text('"exercise 1", line 2, in square')
    expect(square.locator(".ssm-error-line")).to_have_text("return x * y")

    # Running the second exercise first runs the edited one, and the cell between them.
    replace_code(square, SOLUTION)
    expect(square.get_by_role("status")).to_contain_text("out of date")
    expect(cube_output).to_have_attribute("data-stale", "")
    click_button(cube, "Run")
    expect(cube_output).to_have_text("The cube is 8")
    expect(feedback).to_have_text("Correct")
    expect(panel).to_contain_text("Square: 25")

    replace_code(cube, ENDLESS_LOOP)
    click_button(cube, "Run")
    expect(cube_output).to_contain_text("further output is not shown")
    click_button(cube, "Stop")
    expect(cube.get_by_role("status")).to_have_text("Stopped.")
    page.locator("body[data-site=live]").wait_for()
    explorer_page.type_number(page, "x", 7)
    expect(panel).to_contain_text("Square: 49")
    assert page.url == url

    # Saved edits are restored, and not run.
    harness.pause_python_download(page)
    page.reload()
    expect(editor).to_have_text(SOLUTION, use_inner_text=True)
    expect(cube.get_by_role("status")).to_have_text("Not run yet.")
    expect(feedback).to_be_empty()
    with page.expect_download() as download:
        click_button(square, "Download notebook")
    assert download.value.suggested_filename == "homework.ipynb"
    nbformat.validate(notebook := nbformat.read(download.value.path(), as_version=4))
    assert [cell.source for cell in notebook.cells[1:]] == [
        custom_notebooks.CHECK_CODE,
        SOLUTION,
        custom_notebooks.SQUARE_PANEL_CODE,
        ENDLESS_LOOP,
    ]

    page.once("dialog", lambda dialog: dialog.accept())
    click_button(cube, "Reset")
    expect(cube.get_by_role("textbox")).to_have_text(custom_notebooks.CUBE_STUB)

    # A rebuilt page has other stubs and cell indices, but the same IDs.
    def serve_rebuilt_page(route):
        html = route.fetch().text().replace("NotImplementedError", "ValueError")
        for old in 'data-cell="2"', 'data-exercise="2"', '"index": 2', '"2": [':
            html = html.replace(old, old.replace("2", "20"))
        route.fulfill(body=html, content_type="text/html")

    page.route("**/homework.html*", serve_rebuilt_page)
    page.reload()
    expect(editor).to_have_text(SOLUTION, use_inner_text=True)
    expect(cube.get_by_role("textbox")).to_have_text(custom_notebooks.CUBE_STUB)


@pytest.mark.parametrize("lesson", CODING_LESSONS)
def test_solutions_pass_on_the_site(page, site, lesson):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{site.url}{lesson}.html")
    exercises, solutions = page.locator(".ssm-exercise"), read_solutions(lesson).values()
    for exercise, solution in zip(exercises.all(), solutions, strict=True):
        replace_code(exercise, solution)
    click_button(exercises.last, "Run")
    page.locator("body[data-site=live]").wait_for()
    passed_checks = page.locator(".ssm-exercise + .ssm-output [data-status=passed]")
    expect(passed_checks).to_have_count(len(solutions))
    expect(page.locator(".ssm-traceback, .ssm-feedback[data-status=pending]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_dashboard_shows_exercise_read_only_and_runs_no_code_from_the_page(page, tmp_path):
    custom_notebooks.write_notebooks(tmp_path)
    nbformat.write(nbformat.v4.new_notebook(), tmp_path / "dashboard.ipynb")
    with harness.run_server(sys.executable, "-c", DASHBOARD_CODE, tmp_path) as server:
        page.goto(f"{server.url}homework.ipynb")
        expect(page.get_by_text("run ssmamp lab and open homework.ipynb")).to_have_count(2)
        expect(page.locator("pre", has_text="def square(x):").first).to_be_visible()
        assert not page.locator("[contenteditable=true], textarea").count()
        marker = tmp_path / "executed"
        page.evaluate(SEND_EXECUTE_REQUEST_JS, f"open({str(marker)!r}, 'w').close()")
        assert not marker.exists()
        page.goto("about:blank")
