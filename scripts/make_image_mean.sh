#!/usr/bin/env bash
# Writes OUT/mean.binaryproto for the training database that create_database.sh made in OUT.
#
#   scripts/make_image_mean.sh OUT
#
# TOOLS is the folder of the executables (default: where PATH finds them).
set -euo pipefail

out=${1:?usage: $0 OUT}
TOOLS=${TOOLS:-$(dirname "$(command -v compute_image_mean)")}

"$TOOLS/compute_image_mean" "$out/train_lmdb" "$out/mean.binaryproto"
