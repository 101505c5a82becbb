"""What a file is by its first bytes, to tell a user who gave it in place of something else."""

import re

IMAGE_EXTENSIONS = (
    *("jpg", "jpeg", "jpe", "jfif", "png", "bmp", "dib", "tif", "tiff", "webp", "gif", "avif"),
    *("jp2", "ppm", "pgm", "pbm", "pnm", "pam", "pfm", "ras", "sr", "hdr", "exr"),
)
WEIGHTS = "a net's weights (a .caffemodel)"

_NUMBER = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_KINDS = {
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"\x0a\x23\xd7\xce": "a RecordIO file",
    rb"PAR1\x15": "a Parquet file",
    rb"PK\x03\x04": "a zip archive",
    rb"PK\x07\x08PK\x03\x04": "the first part of a split zip. Give its last part, the .zip",
    rb".{257}ustar(\0|  \0)": "a tar archive",
    rb"\x1f\x8b\x08": "a gzipped file (for MNIST's, use convert_mnist_data)",
    rb"\0\0\x08[\x01\x03]": "an IDX file, as MNIST's are: convert_mnist_data converts them",
    rb"\x80[\x02-\x05]": "a Python pickle, which is never loaded",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': "a JSON file (for COCO's boxes, use convert_annoset)",
    rb"SQLite format 3": "an SQLite database",
    rb".{2}\0{6}.{4}\n%b\n%b\n.[\w/]+\x12" % (_NUMBER, _NUMBER): "a TFRecord file",
    rb"\x08%b\x10%b\x18%b\x20%b\x28%b[\x32\x35]" % ((_NUMBER,) * 5): (
        "a mean of the C3D fork, whose BlobProto has a fifth dim for a clip's frames"
    ),
    rb"(\n.[ -~]*)?(\xa2\x06%b\n|\x12%b[\n\x12\x1a\x22]).[ -~]{2}" % (_NUMBER, _NUMBER): (WEIGHTS),
    rb"\x08%b\x12%b[^\0-\x1f]*\.caffemodel" % (_NUMBER, _NUMBER): (
        "a solver's state (a .solverstate), whose weights are in the .caffemodel of the same name"
    ),
    # The version of its format, and then its maker's name, its graph or its operator sets.
    rb"\x08[\x03-\x1f](\x12.[ -~]{2}|\x12\0[\x1a\x22\x28\x32\x3a]|\x3a%b\n|\x42.[\n\x10])"
    % _NUMBER: "an ONNX model. We read a net only as Caffe's prototxt and caffemodel",
}


def kind_of_file(start: bytes) -> str | None:
    """A phrase to follow "it is". Means, lists and images get none."""
    return next((noun for head, noun in _KINDS.items() if re.match(head, start, re.DOTALL)), None)
