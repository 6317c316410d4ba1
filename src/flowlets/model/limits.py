"""The limits on definitions. docs/limits.md states them."""

from flowlets.model.errors import TooLarge

FORMAT = 1
PARAMS = 24
FLOWLET_OPS = 50
STEP_OPS = 1_000
STEPS = 2_000
DEFINITION_BYTES = 4_000_000
EXPRESSION_CHARACTERS = 100_000
SQL_CHARACTERS = 1_000_000
NESTING = 100
EXPRESSION_DEPTH = 1_000
COLUMNS = 20_000
PIVOT_COLUMNS = 2_000
TEST_CELLS = 20_000
YAML_VALUES = 100_000
PUBLISHED_DEPTH = 50


def at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"{count:,} {what}, but the limit is {limit:,}")
