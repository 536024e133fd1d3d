"""The sizes past which input is refused."""

MAX_COLUMNS = 20_000
MAX_CATEGORIES = 10_000
MAX_CLASSES = 1_000
MAX_UNPACKED_BYTES = 4 << 30
