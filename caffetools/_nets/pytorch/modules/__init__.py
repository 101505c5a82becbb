"""The layers that `torch.nn` lacks.

`export_torch` copies these classes into the file that it writes. So each must stand alone: it may
use the names `torch`, `nn`, `F` and `Tensor`, and nothing else from its module.
"""
