"""A page that loses its kernel connection shows a notice, and recovers with the same settings."""

import socket
import threading
from contextlib import suppress

import pytest
from playwright.sync_api import expect

from tests.browser import explorer_page, harness

KAPPA_SELECTOR = "[data-field=kappa] input[type=number]"
OAMP_POINT_JS = """document.querySelector(".ssm-graph")?.data
    ?.find(({ name, y }) => /^OAMP/.test(name) && y.length > 2).y[2]"""


@pytest.fixture
def page(warm_cache_browser):
    """A page on which only uncaught errors fail the test, because failed requests are expected."""
    with warm_cache_browser.open_tab() as page:
        uncaught_errors = []
        page.on("pageerror", lambda error: uncaught_errors.append(str(error)))
        yield page
        assert not uncaught_errors


class TcpProxy:
    """TCP proxy to `server` that silently drops all data while `is_dropping` is true."""

    def __init__(self, server):
        self.is_dropping = False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/"
        threading.Thread(target=self._accept_connections, args=[server.port], daemon=True).start()

    def _accept_connections(self, port):
        with suppress(OSError):
            while True:
                sockets = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in sockets, sockets[::-1]:
                    threading.Thread(target=self._forward_data, args=pair, daemon=True).start()

    def _forward_data(self, source, target):
        with suppress(OSError), source:
            while data := source.recv(2**16):
                if not self.is_dropping:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


def expect_notice(page, text):
    expect(page.locator(".ssm-notice").first).to_contain_text(text)
    expect(page.locator(".ssm-notice").first).to_be_visible()
    assert page.locator(".ssm-plot").first.evaluate(
        "plot => getComputedStyle(plot.closest('[inert]')).opacity < 0.5"
    )


def set_kappa(page, kappa):
    """Enter `kappa`, and return it as a string with one point of the resulting OAMP curve."""
    kappa_input = page.locator(KAPPA_SELECTOR).first
    kappa_input.scroll_into_view_if_needed()
    before = page.wait_for_function(OAMP_POINT_JS).json_value()
    kappa_input.fill(str(kappa))
    kappa_input.blur()
    harness.wait_until(
        lambda: page.evaluate(OAMP_POINT_JS) not in (before, None), "the curve changes"
    )
    return str(kappa), page.evaluate(OAMP_POINT_JS)


def expect_restored(page, kappa, point):
    expect(page.locator(".ssm-notice, .ssm-disconnected")).to_have_count(0)
    expect(page.locator(KAPPA_SELECTOR).first).to_have_value(kappa)
    page.locator(KAPPA_SELECTOR).first.scroll_into_view_if_needed()
    harness.wait_until(lambda: page.evaluate(OAMP_POINT_JS) == point, "the curve is restored")


def click_restore_button(page):
    expect_notice(page, "kernel for these figures has stopped")
    page.get_by_role("button", name="with the same settings").first.click()


def test_dropped_connection_reconnects_to_same_kernel(page, dashboard):
    proxy = TcpProxy(dashboard)
    with proxy.listener:
        explorer_page.open_explorer(page, proxy.url)
        expected = set_kappa(page, 7)
        kernel = dashboard.get_page_kernel(page)
        proxy.is_dropping = True
        explorer_page.type_number(page, "kappa", 50)
        expect_notice(page, "is not responding")
        proxy.is_dropping = False
        expect_restored(page, *expected)
        set_kappa(page, 9)
        assert dashboard.get_page_kernel(page) == kernel
        page.goto("about:blank")


def test_explorer_restores_settings_after_server_restart(page):
    with harness.run_server(harness.SSMAMP_EXECUTABLE, "dashboard") as server:
        explorer_page.open_explorer(page, server.url)
        expected = set_kappa(page, 7)
    expect_notice(page, "start it again")
    with harness.run_server(harness.SSMAMP_EXECUTABLE, "dashboard", port=server.port):
        click_restore_button(page)
        expect_restored(page, *expected)


def test_lesson_restores_settings_after_kernel_crash(page, dashboard):
    page.goto(dashboard.url + "01_why_amp_fails.ipynb")
    expected = set_kappa(page, 7)
    dashboard.get_page_kernel(page).kill()
    click_restore_button(page)
    expect_restored(page, *expected)


@pytest.mark.parametrize("notebook", ["dashboard.ipynb", "01_why_amp_fails.ipynb"])
def test_jupyterlab_restores_settings_after_kernel_crash(page, lab, notebook):
    existing_kernels = set(lab.get_kernels())
    harness.run_in_lab(page, lab, notebook)
    expected = set_kappa(page, 7)
    page.get_by_text("| Idle").wait_for()
    [kernel] = set(lab.get_kernels()) - existing_kernels
    kernel.kill()
    page.get_by_role("button", name="Ok").click()  # Dismiss JupyterLab's restart dialog.
    page.add_locator_handler(
        page.get_by_role("button", name="Run Once"), lambda button: button.click()
    )
    click_restore_button(page)
    expect_restored(page, *expected)
