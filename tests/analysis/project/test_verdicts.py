"""inspect fails exactly where `caffe train` aborts or reads outside its arrays."""

import subprocess

import pytest

import caffetools
from caffetools._analysis.problems import PROBLEMS
from tests.analysis.project.projects import PROJECTS
from tests.support import REFERENCE_TOOLS

# A release build does not check its labels, so this shows the indices that its losses use.
LABELS_IN_CAFFE = """
import caffe
from caffe.proto import caffe_pb2
from google.protobuf import text_format

text = text_format.Parse(open("net.prototxt").read(), caffe_pb2.NetParameter())
layers, is_outside = {layer.name: layer for layer in text.layer}, False
for phase in (caffe.TRAIN, caffe.TEST):
    net = caffe.Net("net.prototxt", phase)
    scoring = [x for x in net._layer_names if x in layers and len(layers[x].bottom) == 2]
    for _ in range(3):
        for name in net._layer_names:
            if name not in scoring:
                net.forward(start=name, end=name)
                continue
            scores, labels = (net.blobs[blob].data for blob in net.bottom_names[name])
            for settings in (layers[name].loss_param, layers[name].accuracy_param):
                if settings.HasField("ignore_label"):
                    labels = labels[labels != settings.ignore_label]
            is_outside |= bool(((labels < 0) | (labels >= scores.shape[1])).any())
print(is_outside)
"""


@pytest.mark.parametrize("project", PROJECTS.values(), ids=PROJECTS)
def test_our_verdict(project):
    flags = project.write()
    report = caffetools.inspect("solver.prototxt", weights=flags[1] if flags else None)
    assert set(report.problem_names) <= PROBLEMS.keys()
    if project.verdict == "trains":
        assert (report.failures, report.limits) == ([], [])
        assert tuple(report.problem_names) == project.problems
        assert project.words in " ".join(report.problems)
    else:
        (failure,) = report.failures
        assert failure.startswith(("net.prototxt", "solver.prototxt"))
        assert project.words in failure


@pytest.mark.caffe
@pytest.mark.parametrize("project", PROJECTS.values(), ids=PROJECTS)
def test_caffes_verdict(project, reference):
    flags = project.write()
    if project.verdict == "outside":
        assert reference("pycaffe", "-c", LABELS_IN_CAFFE).stdout == "True\n"
        return
    command = [REFERENCE_TOOLS / "caffe", "train", "--solver", "solver.prototxt", *flags]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert (b"Optimization Done" in done.stderr) == (project.verdict == "trains"), done.stderr
    assert (done.returncode == 0) == (project.verdict == "trains")


@pytest.mark.caffe
@pytest.mark.parametrize("name", ["ignored label", "masks", "sliced labels"])
def test_caffe_stays_inside_its_arrays_where_we_pass(name, reference):
    PROJECTS[name].write()
    assert reference("pycaffe", "-c", LABELS_IN_CAFFE).stdout == "False\n"
