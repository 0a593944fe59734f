openmp_dep = dependency('openmp')

cpu_kernels = static_library(
  'cpu_kernels',
  files('copy.cpp', 'grid.cpp', 'parallel.cpp'),
  dependencies: [sdk_dep, openmp_dep],
  include_directories: source_root,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
cpu_kernels_dep = declare_dependency(link_with: cpu_kernels, dependencies: openmp_dep)
