"""A Net that threads share, or that a forked child inherits."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from caffetools import pycaffe as caffe
from tests.nets.tiny import TinyNet, assert_close

# Each child does one thing that drops a session of its parent, and then exits in the usual way.
FORKING = """
import os, signal, sys, threading
import numpy as np
from caffetools import pycaffe as caffe
from caffetools._nets import runner

runner.resolve_jobs = lambda jobs: 3  # a pool of threads, also on one core
net = caffe.Net("deploy.prototxt", "net.caffemodel", caffe.TEST)
batch = np.random.RandomState(0).rand(*net.blobs["data"].shape).astype("f")
expected = net.forward(data=batch)["prob"]

def change_a_weight():
    net.params["fc"][1].data[...] += 1  # the same for each class, so the result stays

def read_hidden_blobs():
    for blobs in (["conv"], ["fc"], ["conv", "fc"], ["data"], ["data", "fc"]):
        net.forward(blobs, data=batch)

def reload():
    global net
    net = caffe.Net("deploy.prototxt", "net.caffemodel", caffe.TEST)

def use_a_thread():
    thread = threading.Thread(target=lambda: net.forward(data=batch))
    thread.start()
    thread.join()

def keep_busy():
    while not is_done:
        net.forward(data=batch)

is_done = False
threading.Thread(target=keep_busy).start()
statuses = []
for action in (change_a_weight, read_hidden_blobs, reload, use_a_thread):
    if os.fork() == 0:
        signal.alarm(30)
        action()
        sys.exit(not np.allclose(net.forward(data=batch)["prob"], expected, atol=1e-5))
    statuses.append(os.wait()[1])
is_done = True
print(statuses)
"""


@pytest.mark.parametrize("held", ["data", "prob"])
def test_threads_get_their_own_results_while_an_array_is_held(held):
    tiny = TinyNet(height=40, width=40)
    net = caffe.Net(*tiny.files, caffe.TEST)
    array = net.blobs[held].data
    batches = np.random.RandomState(0).uniform(0, 255, (4, 4, 3, 40, 40)).astype("f")

    def run(number):
        result = net.forward(data=batches[number % 4])["prob"]
        assert net.blobs["conv"].data.shape == (4, 2, 40, 40)
        return result

    with ThreadPoolExecutor(4) as pool:
        results = np.array(list(pool.map(run, range(200))))
    assert_close(results, np.tile([tiny(batch) for batch in batches], (50, 1, 1)))
    assert net.blobs[held].data is array


def test_blobs_can_be_copied_and_pickled():
    tiny = TinyNet()
    params = caffe.Net(*tiny.files, caffe.TEST).params
    for other in (copy.deepcopy(params), pickle.loads(pickle.dumps(params))):
        assert_close(other["fc"][1].data, tiny.fc[1])


@pytest.mark.slow
def test_a_forked_child_can_do_all_that_its_parent_can():
    TinyNet(height=64, width=64)
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True)
    assert done.stdout == "[0, 0, 0, 0]\n", done.stderr
