"""Delimited text and workbooks, whose cells must be found and typed."""
