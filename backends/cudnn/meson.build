if not has_cuda
  subdir_done()
endif

# cuDNN is not part of the toolkit.
cudnn_library = cpp.find_library('cudnn', dirs: cuda_library_dirs, required: false)
if not cudnn_library.found()
  subdir_done()
endif

cudnn_plugin = shared_module(
  'cudnn',
  'conv.cpp',
  'deconv.cpp',
  'descriptor.cpp',
  'plan.cpp',
  'restage.cpp',
  'window.cpp',
  cudnn_embedded,
  dependencies: [vendor_dep, cudnn_library],
  kwargs: plugin_kwargs,
  install_dir: plugin_folder / 'cuda',
  install_rpath: cuda_library_dirs[0],
)
plugins += [[cudnn_plugin, 'cuda']]
