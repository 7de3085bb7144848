"""Knowing a stack of imputations by its content, and taking it apart."""
