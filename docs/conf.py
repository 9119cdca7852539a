"""Sphinx's settings. `nox -s docs` builds the manual, with its reference from the docstrings."""

project = "tercet"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False

# Links to headings are written as they are for a repository's own Markdown viewer.
myst_heading_anchors = 4
# Single backticks mean code, in docstrings as in Markdown.
default_role = "code"

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
# The types name private aliases, which would tell a reader less than the text does.
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
