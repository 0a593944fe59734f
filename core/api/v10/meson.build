# The same sources against the headers of version 10, in the folder that `kiln tensorrt-root 10` prints.
tensorrt10_folder = tensorrt_folder + '-10'
tensorrt10_root = get_option('libdir') / tensorrt10_folder
tensorrt10_args = declare_dependency(compile_args: '-DKILN_TENSORRT_10')
tensorrt10_exports = meson.current_source_dir() / 'exports.map'
tensorrt10_kwargs = tensorrt_kwargs + {
  'cpp_args': ['-DKILN_TENSORRT_10', tensorrt_kwargs['cpp_args']],
  'link_args': '-Wl,--version-script=' + tensorrt10_exports,
  'link_depends': tensorrt10_exports,
  'install_dir': tensorrt10_root / 'lib',
  'install_rpath': '$ORIGIN:$ORIGIN/../..',
}

tensorrt10_common = static_library(
  'tensorrt10_common',
  tensorrt_common_sources,
  dependencies: [lowering_dep, tensorrt10_args],
  kwargs: grouped_kwargs,
)
nvinfer10 = shared_library(
  'kiln_nvinfer10',
  nvinfer_sources,
  files(
    'attention.cpp',
    'build_routes.cpp',
    'combinations.cpp',
    'editable_cache.cpp',
    'layers.cpp',
    'unfused_tensors.cpp',
    'v3_plugin.cpp',
  ),
  link_with: tensorrt10_common,
  kwargs: tensorrt10_kwargs + nvinfer_kwargs,
)
nvonnxparser10 = shared_library(
  'kiln_nvonnxparser10',
  onnx_parser_sources,
  link_with: [tensorrt10_common, nvinfer10],
  dependencies: [parsers_dep, lowering_dep],
  kwargs: tensorrt10_kwargs,
)
entry_points10 = shared_library(
  'kiln_entry_points10',
  'entry_points.cpp',
  link_with: [nvinfer10, nvonnxparser10],
  kwargs: tensorrt10_kwargs + {'link_args': [], 'override_options': []},
)
tensorrt10_dep = declare_dependency(link_with: [nvinfer10, nvonnxparser10], dependencies: [sdk_dep, tensorrt10_args])

foreach name : nvinfer_names + ['nvonnxparser']
  linked = name == 'nvonnxparser' ? nvonnxparser10 : nvinfer10
  foreach link, library : {'lib' + name + '.so': linked, 'lib' + name + '.so.10': entry_points10}
    target = 'lib' + library.name() + '.so.1'
    install_symlink(link, pointing_to: target, install_dir: tensorrt10_root / 'lib')
    run_command('ln', '-sf', target, meson.current_build_dir() / link, check: true)
  endforeach
endforeach
install_subdir(
  '../../include',
  strip_directory: true,
  exclude_directories: 'kiln',
  exclude_files: ['NvCaffeParser.h', 'NvInferVersion.h', 'NvUffParser.h', 'NvUtils.h', 'nvinfer/version10.h'],
  install_dir: tensorrt10_root / 'include',
)
install_data('../../include/nvinfer/version10.h', rename: 'NvInferVersion.h', install_dir: tensorrt10_root / 'include')
