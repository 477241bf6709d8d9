"""The explorer and the lessons as a static site, whose Python runs in the visitor's browser.

`build.build_site` is the entry point. `kernel`, `scheduling` and `prerender` run under Pyodide.
"""
