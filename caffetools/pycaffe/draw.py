"""`caffe.draw` can be imported, and each of its functions says what to use in its place."""

from caffetools.pycaffe._absent import absent_from_draw

draw_net = absent_from_draw("draw_net")
draw_net_to_file = absent_from_draw("draw_net_to_file")
get_pydot_graph = absent_from_draw("get_pydot_graph")
