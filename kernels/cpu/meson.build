openmp_dep = dependency('openmp')
highway_dep = dependency('libhwy')

cpu_kernels = static_library(
  'cpu_kernels',
  files(
    'attention.cpp',
    'byte_conv.cpp',
    'byte_gemm.cpp',
    'chain.cpp',
    'channelwise.cpp',
    'conv.cpp',
    'copy.cpp',
    'element_map.cpp',
    'gather.cpp',
    'gemm.cpp',
    'grid.cpp',
    'head_rows.cpp',
    'integer_passes.cpp',
    'linear.cpp',
    'paged_attention.cpp',
    'parallel.cpp',
    'program.cpp',
    'resize.cpp',
    'rows.cpp',
    'sample.cpp',
    'scalar_passes.cpp',
    'top_bits.cpp',
    'vector_passes.cpp',
    'winograd.cpp',
    'winograd_transforms.cpp',
  ),
  dependencies: [sdk_dep, openmp_dep, highway_dep],
  include_directories: source_root,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
cpu_kernels_dep = declare_dependency(link_with: cpu_kernels, dependencies: openmp_dep)
