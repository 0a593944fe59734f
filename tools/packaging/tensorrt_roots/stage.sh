#!/usr/bin/env bash
# Gives a build folder the two roots that an installation has, made of links: stage.sh SOURCE BUILD PREFIX.
set -euo pipefail
source=$1 build=$2 eight=$3-8 ten=$3-10

rm -rf "$eight" "$ten"
mkdir -p {"$eight","$ten"}/{bin,python}
ln -s "$source/core/include" "$eight/include"
ln -s "$build/core/api" "$eight/lib"
ln -s "$build/tools/trtexec/trtexec" "$eight/bin"
ln -s "$source/tools/packaging/tensorrt_roots/alias8.py" "$eight/python/tensorrt.py"
ln -s "$build/tools/python/tensorkiln" "$eight/python"

# Not links: under -isystem a compiler follows those, and would find the version header of 8.6 beside their targets.
mkdir -p "$ten/include/nvinfer"
version=$ten/include/NvInferVersion.h
cp "$source/core/include/nvinfer/version10.h" "$version"
for header in "$source"/core/include/{Nv,nvinfer/}*.h; do
    case ${header##*/} in
    NvCaffeParser.h | NvInferVersion.h | NvUffParser.h | NvUtils.h) ;;
    *) printf '#include "%s"\n' "$version" "$header" >"$ten/include/${header#"$source"/core/include/}" ;;
    esac
done
ln -s "$build/core/api/v10" "$ten/lib"
ln -s "$build/tools/packaging/tensorrt_roots/trtexec" "$ten/bin"
ln -s "$source/tools/packaging/tensorrt_roots/alias10.py" "$ten/python/tensorrt.py"
ln -s "$build/tools/python/tensorkiln" "$ten/python"
