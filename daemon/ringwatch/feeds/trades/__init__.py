"""The trades feed: a rolling window of trades."""
