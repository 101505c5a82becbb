#!/usr/bin/env bash
# Converts the training and validation lists to two databases of 256×256 images.
#
#   scripts/create_database.sh IMAGES LISTS OUT
#
# LISTS holds train.txt and val.txt, whose paths start from IMAGES. TOOLS is the folder of the
# executables (default: where PATH finds them), and SIZE the side of the images.
set -euo pipefail

usage="usage: $0 IMAGES LISTS OUT"
images=${1:?$usage} lists=${2:?$usage} out=${3:?$usage}
TOOLS=${TOOLS:-$(dirname "$(command -v convert_imageset)")}

for split in train val; do
  "$TOOLS/convert_imageset" --resize_height="${SIZE:-256}" --resize_width="${SIZE:-256}" --shuffle \
    "$images/" "$lists/$split.txt" "$out/${split}_lmdb"
done
