"""The servers bind to loopback only, make no external requests, and leave no orphaned kernels.

The `page` fixture fails any test whose page sends a request to another host.
"""

import socket
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.browser import harness

PREDICTED_POINT_JS = """[...document.querySelectorAll(".js-plotly-plot")]
    .flatMap((plot) => plot.data)
    .find((trace) => trace.mode === "lines" && trace.y.length > 5).y[5]"""


def assert_explorer_responds(page):
    expect(page.locator('.ssm-plot[data-state="drawn"]:visible')).to_have_count(3)
    before = page.evaluate(PREDICTED_POINT_JS)
    page.locator('[data-field="kappa"] input[type=range]').press("PageDown")
    page.wait_for_function(f"before => ({PREDICTED_POINT_JS}) !== before", arg=before)


def test_installed_wheel_serves_dashboard_and_reload_stops_kernel(page, tmp_path):
    installed_wheel = harness.install_wheel(tmp_path)
    # With no timeout, only the page's shutdown request on unload can stop a kernel.
    command = installed_wheel / "bin/ssmamp", "dashboard", "--kernel-timeout", "0"
    with harness.run_server(*command, PYTHONPATH=str(installed_wheel)) as server:
        page.goto(server.url)
        assert_explorer_responds(page)
        first_kernel = server.get_page_kernel(page)
        assert Path(first_kernel.cwd()).is_relative_to(installed_wheel.resolve())
        assert server.get_ip_addresses() == {"127.0.0.1"}

        page.reload()
        assert_explorer_responds(page)
        harness.wait_until(lambda: not first_kernel.is_running(), "the first kernel stops")
        page.goto("about:blank")
        kernels = server.get_kernels()
    harness.wait_until(lambda: not any(k.is_running() for k in kernels), "every kernel stops")


def test_kernel_timeout_culls_disconnected_page_but_not_loading_page(page):
    with harness.run_server(
        harness.SSMAMP_EXECUTABLE, "dashboard", "--kernel-timeout", "1"
    ) as server:

        def delay_request(route):
            page.wait_for_timeout(4000)
            route.continue_()

        page.route("**/voila.js", delay_request)
        page.goto(server.url)
        assert_explorer_responds(page)
        page_kernel = server.get_page_kernel(page)
        preheated = [kernel for kernel in server.get_kernels() if kernel != page_kernel]
        page.close(run_before_unload=False)
        harness.wait_until(lambda: not page_kernel.is_running(), "the page's kernel stops")
        assert preheated
        assert all(kernel.is_running() for kernel in preheated)


def test_session_limit_defers_new_pages_and_ignores_aborted_requests(warm_cache_browser, page):
    with harness.run_server(
        harness.SSMAMP_EXECUTABLE, "dashboard", "--max-visitors", "1"
    ) as server:
        for _ in range(30):
            with socket.create_connection(("127.0.0.1", server.port)) as request:
                request.sendall(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        page.goto(server.url)
        assert_explorer_responds(page)
        first_kernel = server.get_page_kernel(page)
        assert len(server.get_kernels()) <= 3

        with warm_cache_browser.open_tab() as second_page:
            assert second_page.goto(server.url).status == 503
            expect(second_page.locator("body")).to_contain_text("will open automatically")
            page.close(run_before_unload=False)
            assert_explorer_responds(second_page)
            assert not first_kernel.is_running()
            second_page.reload()
            assert_explorer_responds(second_page)
    page.error_log.errors.clear()  # It may have got a 503 while an aborted request had the slot.


def test_dashboard_rejects_cross_site_iframe_but_allows_link(
    warm_cache_browser, dashboard, tmp_path
):
    lesson_url = dashboard.url + "02_l_banded_matrices.ipynb"
    html = f'<iframe src="{lesson_url}"></iframe><a href="{lesson_url}">Lesson 2</a>'
    (tmp_path / "notes.html").write_text(html)
    with warm_cache_browser.open_tab() as page:
        with page.expect_response(lesson_url) as iframe_response:
            page.goto((tmp_path / "notes.html").as_uri())
        assert iframe_response.value.status == 403
        page.get_by_role("link").click()
        expect(page.locator(".ssm-panel").first).to_be_visible()


def test_dashboard_rejects_unknown_paths_and_host_header(page, dashboard):
    for path in "missing.ipynb", "voila/tree", "voila/files/dashboard.ipynb":
        assert page.request.get(dashboard.url + path).status in (403, 404)
    assert page.request.get(dashboard.url, headers={"Host": "elsewhere.invalid"}).status == 403


def test_dashboard_reports_port_in_use(dashboard):
    command = [
        harness.SSMAMP_EXECUTABLE,
        "dashboard",
        "--no-browser",
        "--port",
        str(dashboard.port),
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=harness.TIMEOUT_S)
    assert result.returncode != 0
    assert "port" in result.stderr
    assert "Traceback" not in result.stderr
