openmp_dep = dependency('openmp')
highway_dep = dependency('libhwy')

# GCC interleaves the polynomials of neighbouring vectors only when it is asked to. That would slow the products down.
cpu_math = static_library(
  'cpu_math',
  files('attention_weights.cpp', 'gate.cpp', 'rows.cpp', 'vector_passes.cpp'),
  cpp_args: meson.get_compiler('cpp').get_id() == 'gcc' ? ['-fschedule-insns', '-fsched-pressure'] : [],
  dependencies: [sdk_dep, highway_dep],
  include_directories: source_root,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

cpu_kernels = static_library(
  'cpu_kernels',
  files(
    'attention.cpp',
    'byte_conv.cpp',
    'byte_gemm.cpp',
    'byte_panels.cpp',
    'chain.cpp',
    'channelwise.cpp',
    'conv.cpp',
    'copy.cpp',
    'depthwise.cpp',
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
    'sample.cpp',
    'scalar_passes.cpp',
    'top_bits.cpp',
    'winograd.cpp',
    'winograd_transforms.cpp',
  ),
  link_whole: cpu_math,
  dependencies: [sdk_dep, openmp_dep, highway_dep],
  include_directories: source_root,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
cpu_kernels_dep = declare_dependency(link_with: cpu_kernels, dependencies: openmp_dep)
