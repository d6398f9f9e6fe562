import numpy as np
import pytest

from mpcloop_client import mpcloop_pb2 as pb
from mpcloop_client.wire.arrays import FEW, read, write_listed


@pytest.mark.parametrize("shape", [(0, 3), (1,), (FEW,), (FEW + 1,), (3, 5000)])
def test_a_list_of_any_length_reaches_a_plain_reader_and_ours(shape):
    array = np.random.default_rng(0).standard_normal(shape[::-1]).T
    array.flat[:1] = np.nan
    write_listed(array, sent := pb.Array())
    received = pb.Array.FromString(sent.SerializeToString())
    assert not received.packed
    np.testing.assert_array_equal(list(received.values), array.ravel())
    np.testing.assert_array_equal(read(received, "x"), array, strict=True)
    assert read(received, "x").flags.writeable
