"""Limits on input, set well above real use."""

MAX_ID_LENGTH = 256
MAX_MESSAGE_BYTES = 16 * 2**20
MAX_POSITIONS = 100_000
# Far beyond any real return or weight, and small enough that float32 can square it.
MAX_RETURN = 1e6
MAX_WEIGHT = 1e18
MAX_QUANTITY = MAX_PRICE = 1e18
MAX_COMPARED = 200
