"""A script for pycaffe, which runs on the real one and on ours with only its import changed.

It reads the files that `test_old_script.prepare` writes, and saves all that it computes.
"""

import caffe
import numpy as np
from caffe.proto import caffe_pb2

results = {}
random = np.random.RandomState(0)


def as_array(content):
    return np.frombuffer(content, np.uint8)


for name in ("rgb", "gray", "rgba", "gray_alpha", "palette", "gray16"):
    for color in (True, False):
        results[f"load {name} {color}"] = caffe.io.load_image(f"{name}.png", color)

for channels in (1, 3, 4):
    image = random.rand(9, 12, channels).astype(np.float32)
    for size in ((4, 5), (2, 1), (11, 17), (3, 20), (9, 12)):
        results[f"resize {channels} {size}"] = caffe.io.resize_image(image, size)
    for order in (0, 2, 3, 5):
        results[f"resize {channels} order {order}"] = caffe.io.resize_image(image, (7, 14), order)
results["resize flat"] = caffe.io.resize_image(np.full((4, 4, 3), 0.25), (3, 6))
results["resize a line"] = caffe.io.resize_image(random.rand(1, 4, 3), (3, 6))
results["oversample"] = caffe.io.oversample([np.arange(42).reshape(6, 7, 1)] * 2, (3, 4))

values = random.rand(2, 3, 4)
blob = caffe.io.array_to_blobproto(values, values + 1)
results["blob bytes"] = as_array(blob.SerializeToString())
results["blob data"] = caffe.io.blobproto_to_array(blob)
results["blob diff"] = caffe.io.blobproto_to_array(blob, return_diff=True)
legacy = caffe_pb2.BlobProto(num=1, channels=2, height=3, width=4, data=values.ravel())
results["blob legacy"] = caffe.io.blobproto_to_array(legacy)
vector = caffe.io.arraylist_to_blobprotovector_str([values, values[0]])
results["vector bytes"] = as_array(vector)
results["vector"] = caffe.io.blobprotovector_str_to_arraylist(vector)[1]
for kind, label in (("uint8", None), ("uint8", 0), ("float64", 3)):
    datum = caffe.io.array_to_datum((values * 255).astype(kind), label)
    results[f"datum bytes {kind} {label}"] = as_array(datum.SerializeToString())
    results[f"datum {kind} {label}"] = caffe.io.datum_to_array(datum)

caffe.set_mode_cpu()
photo = caffe.io.load_image("rgb.png")
net = caffe.Net("deploy.prototxt", "net.caffemodel", caffe.TEST)
for mean in (np.array([100.0, 110, 120]), random.rand(3, 6, 6) * 255):
    transformer = caffe.io.Transformer({"data": net.blobs["data"].data.shape})
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_channel_swap("data", (1, 2, 0))
    transformer.set_raw_scale("data", 255)
    transformer.set_mean("data", mean)
    transformer.set_input_scale("data", 0.5)
    ready = transformer.preprocess("data", photo)
    results[f"preprocess {mean.ndim}"] = ready / 255
    results[f"deprocess {mean.ndim}"] = transformer.deprocess("data", ready)

net.blobs["data"].reshape(2, 3, 6, 6)
net.blobs["data"].data[...] = ready
results["forward"] = net.forward()["prob"].copy()
results["hidden blob"] = net.blobs["conv"].data.copy()
results["weights"] = net.params["fc"][0].data.copy()
results["forward_all"] = net.forward_all(data=random.rand(5, 3, 6, 6) * 99)["prob"]

classifier = caffe.Classifier(
    "deploy.prototxt", "net.caffemodel", (9, 8), mean, 2, 255, channel_swap=(2, 1, 0)
)
images = [photo, photo[::-1], photo[:4, :5]]
results["ten crops"] = classifier.predict(images)
results["features after predict"] = classifier.blobs["fc"].data / 10
results["centre"] = classifier.predict(images, oversample=False)

np.savez_compressed("results.npz", **results)
