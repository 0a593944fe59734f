name: wheel

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - name: Install the CUDA Toolkit, with cuDNN in its folder
        run: |
          apt-get update
          apt-get install -y --no-install-recommends bzip2 ca-certificates curl git unzip
          curl -fsSLO https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
          dpkg -i cuda-keyring_1.1-1_all.deb
          apt-get update
          apt-get install -y --no-install-recommends cuda-minimal-build-13-0 cuda-nvrtc-dev-13-0 cuda-nvtx-13-0 \
            libcublas-dev-13-0 libcudnn9-dev-cuda-13
          find /usr/include -name 'cudnn*.h' -exec ln -sf {} /usr/local/cuda/include/ ';'
          ln -sf /usr/lib/x86_64-linux-gnu/libcudnn*.so* /usr/local/cuda/lib64/
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: tools/wheel
      - name: Check that the plugin for cuDNN, which the build may leave out, is there
        run: unzip -l dist/*abi3*.whl | grep cudnn.so
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: dist/*.whl
          if-no-files-found: error
