"""make_caffe_root: the folders of a built Caffe, with files that lead to caffetools."""
