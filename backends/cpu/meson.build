# What the onednn plugin shares with this one.
cpu_support = static_library(
  'cpu_support',
  files('support/epilogue.cpp', 'support/gates.cpp', 'support/tensors.cpp', 'support/threads.cpp'),
  dependencies: [sdk_dep, cpu_kernels_dep],
  include_directories: source_root,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
cpu_support_dep = declare_dependency(link_with: cpu_support, dependencies: [sdk_dep, cpu_kernels_dep])

cpu_plugin = shared_module(
  'cpu',
  files(
    'attention.cpp',
    'chained_epilogue.cpp',
    'conv.cpp',
    'convert.cpp',
    'device.cpp',
    'gather.cpp',
    'generation.cpp',
    'linear.cpp',
    'matmul.cpp',
    'normalize.cpp',
    'pad.cpp',
    'pointwise.cpp',
    'pool.cpp',
    'quantized.cpp',
    'reduction.cpp',
    'resize.cpp',
    'weighted_kernel.cpp',
  ),
  dependencies: cpu_support_dep,
  kwargs: plugin_kwargs,
  install_dir: plugin_folder,
)
plugins += [[cpu_plugin, '']]
