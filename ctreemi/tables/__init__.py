"""Tables for a paper. Each prints as text, and saves for Word, LaTeX, HTML or Markdown."""

from ctreemi.tables._leaves import coefficients, leaves
from ctreemi.tables._splits import splits
from ctreemi.tables._subgroups import subgroups
from ctreemi.tables._text_table import TextTable

__all__ = ["TextTable", "coefficients", "leaves", "splits", "subgroups"]
