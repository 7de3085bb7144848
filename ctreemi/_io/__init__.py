"""Tables and imputations in other programs' files."""
