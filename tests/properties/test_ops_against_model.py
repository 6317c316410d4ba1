import pytest
from hypothesis import given, settings
from properties.cases import cases, rows_of
from properties.ops import KINDS

from flowlets.ops.registry import OPS


def test_every_op_has_a_model():
    assert set(KINDS) == set(OPS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_chain_gives_the_rows_of_the_model(kind):
    @settings(max_examples=settings().max_examples // 2)
    @given(cases(kind))
    def holds(case):
        with case.project() as project:
            case.check(lambda stream: rows_of(project, stream))

    holds()
