if not has_cuda
  subdir_done()
endif

cublas_plugin = shared_module(
  'cublas',
  'batches.cpp',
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
