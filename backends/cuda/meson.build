if not has_cuda
  subdir_done()
endif

cuda_root = import('fs').parent(import('fs').parent(nvcc.full_path()))
cuda_library_dirs = [cuda_root / 'lib64', cuda_root / 'lib']
# For everything that calls CUDA. The runtime is static, so it loads without a driver.
cuda_dep = declare_dependency(
  compile_args: ['-isystem' + cuda_root / 'include'],
  dependencies: [cpp.find_library('cudart_static', dirs: cuda_library_dirs), threads_dep],
)

cuda_sources = files(
  'attention.cpp',
  'attention_node.cpp',
  'attention_pipelined.cpp',
  'batch.cpp',
  'batched_matmul.cpp',
  'branches.cpp',
  'checks.cpp',
  'compiler.cpp',
  'conditions.cpp',
  'control.cpp',
  'convert.cpp',
  'cubin.cpp',
  'depthwise_bytes.cpp',
  'device.cpp',
  'direct_conv.cpp',
  'direct_matmul.cpp',
  'excite.cpp',
  'fault_board.cpp',
  'generation.cpp',
  'generator.cpp',
  'group_norm.cpp',
  'grouped_conv.cpp',
  'histogram.cpp',
  'image_tiles.cpp',
  'indexing.cpp',
  'inverted_bottleneck.cpp',
  'kernel_cache.cpp',
  'linear.cpp',
  'linear_node.cpp',
  'linear_ring.cpp',
  'mapped_weights.cpp',
  'masks.cpp',
  'launch_list.cpp',
  'movement.cpp',
  'normed_matmul.cpp',
  'operand.cpp',
  'paged_attention.cpp',
  'pointwise.cpp',
  'pool.cpp',
  'product.cpp',
  'product_pair.cpp',
  'program_source.cpp',
  'queue.cpp',
  'recurrent.cpp',
  'recurrent_mma.cpp',
  'recurrent_node.cpp',
  'reduction.cpp',
  'rows.cpp',
  'sampling.cpp',
  'search.cpp',
  'stem.cpp',
  'dispatch.cpp',
  'tactic.cpp',
  'tensor_map.cpp',
  'tiled.cpp',
  'tiled_mma.cpp',
  'tiled_wgmma.cpp',
  'updated_graph.cpp',
  'weight_packing.cpp',
  'wgmma_source.cpp',
)

cuda_plugin = shared_module(
  'cuda',
  cuda_sources,
  cuda_embedded,
  dependencies: [sdk_dep, cuda_dep, openmp_dep, xxhash_dep],
  kwargs: plugin_kwargs,
  install_dir: plugin_folder,
)
plugins += [[cuda_plugin, '']]
