calibrator_common = static_library(
  'calibrator_common',
  files('common/distribution.cpp'),
  dependencies: sdk_dep,
  include_directories: source_root,
  gnu_symbol_visibility: 'inlineshidden',
)

foreach algorithm : ['entropy', 'entropy2', 'legacy', 'minmax', 'mse', 'percentile']
  module = shared_module(
    algorithm,
    algorithm + '.cpp',
    dependencies: sdk_dep,
    link_with: calibrator_common,
    override_options: ['optimization=1'],
    kwargs: plugin_kwargs,
    install_dir: plugin_folder,
  )
  plugins += [[module, '']]
endforeach

rounding_common = static_library(
  'rounding_common',
  files('common/rounding.cpp', 'common/triangle.cpp'),
  dependencies: [sdk_dep, openmp_dep],
  include_directories: source_root,
  gnu_symbol_visibility: 'inlineshidden',
)

foreach rounding : ['gptq', 'nearest']
  module = shared_module(
    rounding,
    rounding + '.cpp',
    dependencies: [sdk_dep, openmp_dep],
    link_with: rounding_common,
    kwargs: plugin_kwargs,
    install_dir: plugin_folder,
  )
  plugins += [[module, '']]
endforeach
