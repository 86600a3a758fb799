"""Each feed owns its record rules, its state, its storage and when its bars are complete."""
