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
