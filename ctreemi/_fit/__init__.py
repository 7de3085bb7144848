"""The procedures that grow trees."""
