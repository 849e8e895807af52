from contextlib import ExitStack

import pytest

from tests.support.broker import Broker


@pytest.fixture
def start_broker(tmp_path):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Broker(tmp_path, **options))


@pytest.fixture
def broker(start_broker):
    return start_broker()
