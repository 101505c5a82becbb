"""`caffe.classifier`. Python loads this file anew under that name, so the class lives elsewhere."""

from caffetools.pycaffe._classifier import Classifier

__all__ = ["Classifier"]
