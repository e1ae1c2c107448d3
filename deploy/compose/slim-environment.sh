#!/bin/sh
# Deletes from a Python environment what rigscope never loads, and compiles the rest.
set -eu

environment=$1
cd "$environment"/lib/python3*/site-packages
for package in numpy scipy matplotlib mpl_toolkits pyarrow; do
    if [ -d $package ]; then
        find $package -type d -name tests -prune -exec rm -r {} +
    fi
done
# Arrow's headers, its network server and its clients for cloud storage.
rm -rf pyarrow/include pyarrow/src
for part in flight s3 gcs azure; do
    rm -f pyarrow/libarrow_$part.so* pyarrow/libarrow_python_$part.so* pyarrow/_$part*.so
done
# A few of PyTorch's files are written for a later Python, and do not compile.
"$environment/bin/python" -m compileall -qq -j0 . || true
