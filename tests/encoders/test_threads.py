import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from nextspan.models.learners import LEARNERS
from tests.support.backend import python
from tests.support.datasets import EXAMPLES


@pytest.mark.parametrize("texts", [1, 60])
@pytest.mark.parametrize("cores", [1, 2])
def test_no_thread_that_has_computed_ends_so_that_a_fork_is_safe(tiny_encoder, texts, cores):
    import torch

    encoder = LEARNERS["dense"].encoding(encoder=str(tiny_encoder)).load()
    read = encoder._read
    computing = set()

    def noted(*arguments):
        computing.add(threading.current_thread())
        read(*arguments)

    def encode():
        torch.get_num_threads()
        torch.set_num_threads(cores)
        encoder.encode([example.document for example in EXAMPLES[:texts]])
        return torch.get_num_threads()

    usual_cores = torch.get_num_threads()
    with mock.patch.object(encoder, "_read", noted), ThreadPoolExecutor(1) as caller:
        cores_after = caller.submit(encode).result()
    torch.set_num_threads(usual_cores)
    assert computing and all(thread.is_alive() for thread in computing)
    assert cores_after == cores


def test_a_thread_may_compute_after_the_main_one_has_returned():
    program = """
import threading
from nextspan.encoders.threads import run_in_turn, run_side_by_side

def late():
    threading.main_thread().join()
    run_in_turn(print, ["a"])
    run_side_by_side(print, ["b"])

threading.Thread(target=late).start()
"""
    done = python("-c", program)
    assert (done.stdout.split(), done.stderr) == (["a", "b"], "")
