import random

import numpy as np
import pytest
import torch

import kernary

DTYPES = (torch.half, torch.bfloat16, torch.float, torch.double)
KINDS = [(device, dtype) for device in ("cpu", "meta") for dtype in DTYPES]


def random_lists(dice):
    kinds = dice.choices(KINDS, k=dice.randint(0, 5))

    def item(kind):
        device, dtype = dice.choice(KINDS) if dice.random() < 0.1 else kind
        return None if dice.random() < 0.05 else torch.empty(2, device=device, dtype=dtype)

    def length():
        return dice.choices([len(kinds), 0, 1], [20, 2, 1])[0]

    return [[item(kind) for kind in kinds[: length()]] for _ in range(dice.randint(0, 3))]


def identities(groups):
    return {
        key: ([list(map(id, tensors)) for tensors in lists], indices)
        for key, (lists, indices) in groups.items()
    }


@pytest.mark.skipif(torch.__version__ < "2.14", reason="older versions refuse more")
@pytest.mark.parametrize("with_indices", [False, True])
def test_groups_and_refusals_are_pytorchs(with_indices):
    dice, refusals = random.Random(0), 0
    for _ in range(1000):
        lists = random_lists(dice)
        try:
            expected = torch._C._group_tensors_by_device_and_dtype(lists, with_indices)
        except RuntimeError:
            refusals += 1
            with pytest.raises(kernary.Error):
                kernary.group_by_device_and_dtype(lists, with_indices)
        else:
            found = kernary.group_by_device_and_dtype(lists, with_indices=with_indices)
            assert identities(found) == identities(expected)
    assert 100 < refusals < 900


def test_arrays_are_grouped_by_their_own_dtypes():
    arrays = [np.ones(1, dtype) for dtype in ("f4", "i8", "f4")]
    groups = kernary.group_by_device_and_dtype([arrays], with_indices=True)
    indices = {key: group[1] for key, group in groups.items()}
    assert indices == {("cpu", np.dtype("f4")): [0, 2], ("cpu", np.dtype("i8")): [1]}
