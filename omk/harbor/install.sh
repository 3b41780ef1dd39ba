# Installs the wheel beside this script. It runs as root in a task's image, whose only certain
# program is sh. It adds nothing to PATH, and leaves the image's own Python as it is.
#   sh install.sh PYTHON_VERSION WHEEL_WITH_EXTRAS
set -eu
cd "$(dirname "$0")"
umask 022
export UV_PYTHON_INSTALL_DIR="$PWD/python" UV_NO_CONFIG=1

# A Python of omk's own is safe from a task that mends, upgrades or removes the image's.
./uv python install --no-bin "$1" || echo "Looking for a Python in the image instead." >&2
./uv venv --clear --no-python-downloads --python '>=3.11' venv || {
  echo "omk needs Python 3.11 or newer. The image has none, and none could be downloaded." >&2
  exit 1
}
./uv pip install --python venv --constraints constraints.txt "./$2"

# An image's PYTHONPATH or PYTHONHOME is for the task's commands, and must not reach omk's imports.
printf '#!/bin/sh\nexec "%s" -I -m omk "$@"\n' "$PWD/venv/bin/python" >omk
chmod 755 omk
./omk --version
