# The file format alone. libkiln reads and writes it, and so must the TensorRT classes: a network's INT8 inputs and
# outputs need their scales before core sees its graph.
calibration_cache_dep = declare_dependency(
  link_with: static_library(
    'calibration_cache',
    'cache.cpp',
    dependencies: [sdk_dep, xxhash_dep],
    include_directories: source_root,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: ['optimization=1'],
  ),
  dependencies: [sdk_dep, xxhash_dep],
)
