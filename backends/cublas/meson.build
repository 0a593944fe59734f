if not has_cuda
  subdir_done()
endif

# These need no library, so tests take them too.
cublas_shapes = files('batches.cpp', 'gemm.cpp')

cublas_plugin = shared_module(
  'cublas',
  cublas_shapes,
  'algorithms.cpp',
  'conv.cpp',
  'lowering.cpp',
  'matmul.cpp',
  'product.cpp',
  dependencies: [vendor_dep, cpp.find_library('cublasLt', dirs: cuda_library_dirs)],
  kwargs: plugin_kwargs,
  install_dir: plugin_folder / 'cuda',
  install_rpath: cuda_library_dirs[0],
)
plugins += [[cublas_plugin, 'cuda']]
