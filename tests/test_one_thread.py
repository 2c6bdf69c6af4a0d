"""Small forecasts run on one thread, and leave the user's own settings as they were."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import gaszoo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def threads():
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return torch.get_num_threads(), min(blas, default=torch.get_num_threads())


def test_forecasts_at_the_same_time_put_the_pools_back():
    model = gaszoo.load("load-40d")
    history = gaszoo.city_load(100)
    during = []
    model.net.register_forward_hook(lambda *_: during.append(threads()))
    theirs = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with threadpool_limits(2, "blas"):
            before = threads()
            model.forecast(history)
            assert set(during) == {(1, 1)}
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(model.forecast, [history] * 3))
            with pytest.raises(gaszoo.InputError):
                model.forecast(history[:1])
            assert threads() == before
    finally:
        torch.set_num_threads(theirs)
