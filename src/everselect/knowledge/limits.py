"""The sizes past which input is refused."""

MAX_COLUMNS = 70_000
MAX_CATEGORIES = 10_000
MAX_CLASSES = 1_000
MAX_UNPACKED_BYTES = 4 << 30
MAX_CELL_LENGTH = 1_000_000
MAX_LINE_LENGTH = 16_000_000
MAX_WEIGHT = 1e100  # Sums of their squares must stay finite.
