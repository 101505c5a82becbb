"""`caffe.detector` can be imported, and its class says what to use in its place."""

from caffetools.pycaffe._absent import Absent

Detector = Absent("Detector")
