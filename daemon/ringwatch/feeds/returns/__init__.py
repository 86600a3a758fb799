"""The returns feed: a rolling window of each account's returns."""
