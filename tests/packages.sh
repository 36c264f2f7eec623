#!/usr/bin/env bash
# Installs the committed tree in three ways, and runs the demo from each outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$root" clone
cp clone/examples/penguins.csv .
"${PYTHON:-python3}" -m venv venv
venv/bin/python -m pip install --quiet build
venv/bin/python -m build --outdir dist clone >build.log

for package in dist/*.whl dist/*.tar.gz "git+file://$root"; do
  venv/bin/python -m pip install --quiet --no-cache-dir "$package"
  venv/bin/betahat fit penguins.csv "body_mass_g ~ flipper_length_mm + species" >demo.txt
  grep -q "flipper_length_mm  *40.71" demo.txt
  echo "ran the demo from $package"
  venv/bin/python -m pip uninstall --quiet --yes betahat
done
