"""Tables, formulas and imputations, as typed arrays."""
