"""The holdings feed: each account's portfolio."""
