import pytest

from daemon.store.journal import Arrived, decode_entry, encode_entry


@pytest.mark.parametrize(("count", "most_bytes"), [(1, 100), (5000, 100_000)])
def test_entry_comes_back_whole_and_a_large_one_is_stored_smaller(count, most_bytes):
    entry = Arrived([("sensors/pump", b'{"ts": %d, "flow": 118.6, "amps": 41}' % n, n, False) for n in range(count)])
    stored = encode_entry(entry)
    assert decode_entry(stored) == entry
    assert len(stored) < most_bytes
