#!/usr/bin/env bash
# Installs caffetools, draws 40 sample images, and makes a checked database and its mean.
#
#   scripts/demo.sh [FOLDER]      (default: demo)
set -euo pipefail
source "$(dirname "$0")/environment.sh"
install_project

folder=${1:-demo}
mkdir -p "$folder"
cd "$folder"
python "$project/scripts/make_sample.py" photos

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}
show caffetools make_list --overwrite photos lists
show caffetools convert_imageset --overwrite --resize_height 256 --resize_width 256 \
  --shuffle --seed 1 photos lists/train.txt train_lmdb
show caffetools compute_image_mean train_lmdb mean.binaryproto
show caffetools inspect --labels_file lists/labels.txt --sheet sheet.png train_lmdb
printf '\nThe results are in %s. To run caffetools yourself: source %q\n' "$folder" "$venv/bin/activate"
