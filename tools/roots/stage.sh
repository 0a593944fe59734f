#!/usr/bin/env bash
# Gives a build folder the two roots that an installation has, made of links: stage.sh SOURCE BUILD PREFIX.
set -euo pipefail
source=$1 build=$2 eight=$3-8 ten=$3-10

rm -rf "$eight" "$ten"
mkdir -p {"$eight","$ten"}/{bin,python}
ln -s "$source/core/include" "$eight/include"
ln -s "$build/core/api" "$eight/lib"
ln -s "$build/tools/trtexec/trtexec" "$eight/bin"
ln -s "$source/tools/roots/alias8.py" "$eight/python/tensorrt.py"
ln -s "$build/tools/python/tensorkiln" "$eight/python"

# File by file, so that each finds this folder's version header.
cp -rs "$source/core/include" "$ten/include"
rm -r "$ten"/include/{kiln,NvCaffeParser.h,NvUffParser.h,NvUtils.h}
mv "$ten/include/nvinfer/version10.h" "$ten/include/NvInferVersion.h"
ln -s "$build/core/api/v10" "$ten/lib"
ln -s "$build/tools/roots/trtexec" "$ten/bin"
ln -s "$source/tools/roots/alias10.py" "$ten/python/tensorrt.py"
ln -s "$build/tools/python/tensorkiln" "$ten/python"
