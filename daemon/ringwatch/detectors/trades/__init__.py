"""The detector of accounts that trade together, ahead of, or against each other."""
