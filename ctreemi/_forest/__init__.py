"""Forests: the tree's grower in a loop. docs/forests.md gives the methods."""
