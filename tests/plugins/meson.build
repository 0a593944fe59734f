# The pytest files here load these from the build folder.
test_plugin_kwargs = test_kwargs + {'name_prefix': ''}
shared_module('misfit', 'misfit_plugin.cpp', dependencies: sdk_dep, kwargs: test_plugin_kwargs)
shared_module('times', 'v2_library.cpp', dependencies: tensorrt_dep, kwargs: test_plugin_kwargs)
shared_module(
  'positives',
  'v3_library.cpp',
  dependencies: [sdk_dep, tensorrt10_args],
  link_args: ['-Wl,--no-as-needed', '-L' + meson.project_build_root() / 'core/api/v10', '-lnvinfer'],
  link_depends: nvinfer10,
  kwargs: test_plugin_kwargs,
)
shared_module(
  'veteran',
  'abi/veteran_plugin.cpp',
  include_directories: 'abi/1.0',
  name_prefix: '',
  override_options: ['cpp_std=c++11', 'optimization=0'],
)
