"""`caffe.net_spec` can be imported, and each of its names says what to use in its place."""

from caffetools.pycaffe._absent import absent_from_net_spec

Function = absent_from_net_spec("Function")
Layers = absent_from_net_spec("Layers")
NetSpec = absent_from_net_spec("NetSpec")
Parameters = absent_from_net_spec("Parameters")
Top = absent_from_net_spec("Top")
assign_proto = absent_from_net_spec("assign_proto")
layers = absent_from_net_spec("layers")
param_name_dict = absent_from_net_spec("param_name_dict")
params = absent_from_net_spec("params")
to_proto = absent_from_net_spec("to_proto")
