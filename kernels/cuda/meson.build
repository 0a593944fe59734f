# The compiler only shows where the toolkit is: NVRTC compiles the kernels, when an engine is built.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
has_cuda = nvcc.found()
if not has_cuda
  subdir_done()
endif

# They include each other by their bare names.
cuda_device_sources = files(
  'operations.cuh',
  'pointwise.cuh',
  'prelude.cuh',
  'views.cuh',
)

# Attention.
cuda_device_sources += files(
  'attention.cuh',
  'attention_fma.cuh',
  'attention_mma.cuh',
  'attention_softmax.cuh',
  'attention_tile.cuh',
  'attention_wgmma.cuh',
)

# Matmul and convolution on tensor cores.

embed = [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@']
cuda_embedded = custom_target(input: cuda_device_sources, output: 'embedded.cpp', command: embed)
cudnn_embedded = custom_target(input: 'restage.cuh', output: 'cudnn_embedded.cpp', command: embed)
