cpu_plugin = shared_module(
  'cpu',
  files('convert.cpp', 'device.cpp', 'threads.cpp'),
  dependencies: [sdk_dep, cpu_kernels_dep],
  kwargs: plugin_kwargs,
  install_dir: plugin_folder,
)
plugins += [[cpu_plugin, '']]
