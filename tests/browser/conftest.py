import os
import shutil
import subprocess

import pytest
from filelock import FileLock

from tests.browser import custom_notebooks, firefox, harness


def require_program(executable, name):
    if executable is None:
        fail_or_skip = pytest.fail if os.environ.get("CI") else pytest.skip
        fail_or_skip(f"this test needs {name} on PATH")


@pytest.fixture(scope="session")
def browser():
    require_program(harness.CHROMIUM_EXECUTABLE, "chromium or google-chrome")
    with harness.launch_chromium("--process-per-site") as browser:
        yield browser


@pytest.fixture(scope="session")
def warm_cache_browser(browser):
    return harness.WarmCacheBrowser(browser)


@pytest.fixture(scope="session")
def dashboard(browser):
    with harness.run_server(harness.SSMAMP_EXECUTABLE, "dashboard") as server:
        yield server


@pytest.fixture(scope="session")
def lab(browser):
    with harness.run_server(harness.SSMAMP_EXECUTABLE, "lab") as server:
        yield server


@pytest.fixture(scope="session")
def site(browser, tmp_path_factory):
    """The static site, with custom notebooks, built once and shared by all xdist workers."""
    require_program(shutil.which("npm"), "npm")
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "static-site"
    root.mkdir(exist_ok=True)
    output_directory = root / "course" / "amp"
    with FileLock(root / "lock"):
        if not output_directory.exists():
            installed = harness.install_wheel(tmp_path_factory.mktemp("wheel"))
            options = [f"--notebook={path}" for path in custom_notebooks.write_notebooks(root)]
            command = [installed / "bin/ssmamp", "site", output_directory, *options]
            environment = os.environ | {"PYTHONPATH": str(installed)}
            subprocess.run(command, cwd=root, env=environment, check=True)
    with harness.serve_site(output_directory) as host:
        yield host


@pytest.fixture
def page(warm_cache_browser):
    """A 1366 × 768 tab. The test fails if it logs an error or makes an external request."""
    with warm_cache_browser.open_tab() as page:
        yield page
        assert page.error_log == harness.PageErrorLog()


@pytest.fixture
def firefox_tab():
    """The Firefox equivalent of `page`, with the smaller API of `firefox.Tab`."""
    require_program(firefox.FIREFOX_EXECUTABLE, "firefox")
    with firefox.open_tab() as tab:
        yield tab
        assert tab.error_log == harness.PageErrorLog()
