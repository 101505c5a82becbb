#!/usr/bin/env bash
# Installs the programs that the tests and benchmarks compare against, and prints their folder.
#
#   scripts/install_reference_tools.sh [caffe] [mxnet] [dali] [opencv4] [opencv_contrib]
#
# The default is caffe.
#
# Needs Linux x86-64, micromamba and a C compiler. PEERS_HOME chooses the place.
set -euo pipefail

home=${PEERS_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/caffetools-peers}

conda_environment() { # NAME PACKAGE...
  rm -rf "${home:?}/$1"
  micromamba create --yes --quiet --channel conda-forge --prefix "$home/$1" "${@:2}"
}

wrapper() { # NAME PROGRAM [VARIABLE=VALUE...]
  {
    echo '#!/usr/bin/env bash'
    printf 'exec env'
    printf ' %q' "${@:3}" "$2"
    echo ' "$@"'
  } >"$home/bin/$1"
  chmod +x "$home/bin/$1"
}

caffe() {
  conda_environment caffe caffe=1.0
  # That build wants OpenCV 4.2, which conda-forge no longer resolves beside it. OpenCV 4.10
  # stands in under the old names, and brings libjpeg-turbo as any distribution's Caffe has.
  conda_environment opencv 'libopencv=4.10=headless*'
  local libraries=$home/opencv/lib part tool
  for part in core imgcodecs; do
    ln -s "libopencv_$part.so.410" "$libraries/libopencv_$part.so.4.2"
  done
  # The one call that changed: cv::resize took its Size by address, and now takes it by value.
  cc -O2 -shared -fPIC -o "$libraries/libopencv_imgproc.so.4.2" -x c - -ldl <<'C'
#include <dlfcn.h>
#define SYMBOL "_ZN2cv6resizeERKNS_11_InputArrayERKNS_12_OutputArrayENS_5Size_IiEEddi"
typedef void (*Resize)(void *, void *, long, double, double, int);
void adapter(void *, void *, long *, double, double, int) __asm__(SYMBOL);
void adapter(void *from, void *to, long *size, double fx, double fy, int interpolation) {
  static Resize resize;
  if (!resize) resize = (Resize)dlsym(dlopen("libopencv_imgproc.so.410", RTLD_LAZY), SYMBOL);
  resize(from, to, *size, fx, fy, interpolation);
}
C
  # Ten-crop prediction in release 1.0 relies on Python 2's integer division.
  sed -i 's|len(predictions) / 10|len(predictions) // 10|' \
    "$home"/caffe/lib/python*/site-packages/caffe/classifier.py
  local settings=(GLOG_logtostderr=1 "LD_LIBRARY_PATH=$libraries")
  for tool in caffe classify compute_image_mean convert_{imageset,cifar_data,mnist_data} \
    convert_mnist_siamese_data extract_features upgrade_net_proto_{text,binary}; do
    wrapper "$tool" "$home/caffe/bin/$tool" "${settings[@]}" "PATH=$home/caffe/bin:/usr/bin:/bin"
  done
  wrapper pycaffe "$home/caffe/bin/python" "${settings[@]}"
}

mxnet() {
  conda_environment mxnet python=3.8 pip
  "$home/mxnet/bin/python" -m pip install --quiet mxnet==1.9.1 'numpy<1.24'
  wrapper pymxnet "$home/mxnet/bin/python"
}

dali() {
  python3 -m venv --clear "$home/dali"
  "$home/dali/bin/python" -m pip install --quiet nvidia-dali-cuda120 numpy
  wrapper pydali "$home/dali/bin/python"
}

opencv4() { # the last OpenCV that reads Caffe's models
  python3 -m venv --clear "$home/opencv4"
  "$home/opencv4/bin/python" -m pip install --quiet 'opencv-python-headless<5'
  wrapper pyopencv4 "$home/opencv4/bin/python"
}

opencv_contrib() { # it has WeChat's QR decoder
  python3 -m venv --clear "$home/opencv_contrib"
  "$home/opencv_contrib/bin/python" -m pip install --quiet 'opencv-contrib-python-headless>=5'
  wrapper pyopencv_contrib "$home/opencv_contrib/bin/python"
}

mkdir -p "$home/bin"
for tool in "${@:-caffe}"; do
  if [[ ! $tool =~ ^(caffe|mxnet|dali|opencv4|opencv_contrib)$ ]]; then
    echo "Unknown tool '$tool'. Choose from caffe, mxnet, dali, opencv4 and opencv_contrib." >&2
    exit 2
  fi
  # The Python wrapper is written last, so it marks a finished install.
  [[ -x $home/bin/py$tool && ($tool != caffe || -x $home/bin/extract_features) ]] || "$tool" >&2
done
echo "$home/bin"
