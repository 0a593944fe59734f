if not has_cuda
  subdir_done()
endif

# This needs no library, so tests take it too.
cudnn_shapes = files('convolution.cpp')

# cuDNN is not part of the toolkit.
cudnn_library = cpp.find_library('cudnn', dirs: cuda_library_dirs, required: false)
if not cudnn_library.found()
  subdir_done()
endif

cudnn_plugin = shared_module(
  'cudnn',
  cudnn_shapes,
  'conv.cpp',
  'deconv.cpp',
  'descriptor.cpp',
  'engines.cpp',
  'graph.cpp',
  'execution_plan.cpp',
  'recipe.cpp',
  'restage.cpp',
  'summation.cpp',
  'window.cpp',
  cudnn_embedded,
  dependencies: [vendor_dep, cudnn_library],
  kwargs: plugin_kwargs,
  install_dir: plugin_folder / 'cuda',
  install_rpath: cuda_library_dirs[0],
)
plugins += [[cudnn_plugin, 'cuda']]
