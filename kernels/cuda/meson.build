# The compiler only shows where the toolkit is: NVRTC compiles the kernels, when an engine is built.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
has_cuda = nvcc.found()
if not has_cuda
  subdir_done()
endif

# They include each other by their bare names.
cuda_device_sources = files(
  'attention.cuh',
  'attention_float.cuh',
  'attention_fma.cuh',
  'attention_mma.cuh',
  'attention_pipelined.cuh',
  'attention_rows.cuh',
  'attention_softmax.cuh',
  'attention_survey.cuh',
  'attention_tile.cuh',
  'attention_wgmma.cuh',
  'block.cuh',
  'cache_write.cuh',
  'checked_pointwise.cuh',
  'copy_engine.cuh',
  'corrected.cuh',
  'direct_conv.cuh',
  'direct_matmul.cuh',
  'faults.cuh',
  'filter.cuh',
  'gather.cuh',
  'gather_points.cuh',
  'gemm_epilogue.cuh',
  'gemm_mma.cuh',
  'gemm_stem.cuh',
  'gemm_unfold.cuh',
  'gemm_warp.cuh',
  'gemm_wgmma.cuh',
  'grid_sample.cuh',
  'histogram.cuh',
  'indices.cuh',
  'interleave.cuh',
  'iota.cuh',
  'linear_direct.cuh',
  'linear_mma.cuh',
  'literal.cuh',
  'nms_select.cuh',
  'nms_write.cuh',
  'non_zero.cuh',
  'normalize.cuh',
  'operations.cuh',
  'overflow_watch.cuh',
  'pad.cuh',
  'paged.cuh',
  'paged_direct.cuh',
  'paged_join.cuh',
  'paged_mma.cuh',
  'points.cuh',
  'pointwise.cuh',
  'pool.cuh',
  'prelude.cuh',
  'random.cuh',
  'recurrent.cuh',
  'reduce.cuh',
  'resize.cuh',
  'roi_align.cuh',
  'rotary.cuh',
  'row.cuh',
  'sample.cuh',
  'scan.cuh',
  'scatter.cuh',
  'softmax.cuh',
  'team.cuh',
  'tensor_core.cuh',
  'top_k.cuh',
  'transpose.cuh',
  'views.cuh',
  'warpgroup.cuh',
  'weight_rows.cuh',
  'window.cuh',
)
foreach family : ['indexing', 'movement', 'reduction', 'sampling']
  cuda_device_sources += files('../../core/include/kiln/ops' / family + '.h')
endforeach

embed = [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@']
cuda_embedded = custom_target(input: cuda_device_sources, output: 'embedded.cpp', command: embed)
cudnn_embedded = custom_target(input: 'restage.cuh', output: 'cudnn_embedded.cpp', command: embed)
