"""Fills the API reference with the package's public names."""

import inspect

import multiway


def on_page_markdown(markdown, **_):
    def entry(name):
        value = getattr(multiway, name)
        path = value.__name__ if inspect.ismodule(value) else f"{value.__module__}.{name}"
        return f"::: {path}\n"

    if "<!-- public names -->" not in markdown:
        return markdown
    entries = map(entry, sorted(multiway.__all__, key=str.casefold))
    return markdown.replace("<!-- public names -->", "\n".join(entries))
