# A folder of their own, so that the headers and link names never shadow a real TensorRT.
tensorrt_folder = 'kiln-tensorrt'
tensorrt_exports = meson.current_source_dir() / 'exports.map'
# These are compiled for each version of the API.
tensorrt_common_sources = files(
  'common/codings.cpp',
  'common/constants.cpp',
  'common/convert.cpp',
  'common/creation.cpp',
  'common/formats.cpp',
  'common/reporter.cpp',
)
nvinfer_sources = files(
  'builder/builder.cpp',
  'builder/calibration.cpp',
  'builder/config.cpp',
  'builder/job.cpp',
  'builder/profile.cpp',
  'builder/selector.cpp',
  'common/notes.cpp',
  'common/session.cpp',
  'globals.cpp',
  'lower/algebra.cpp',
  'lower/constraints.cpp',
  'lower/control.cpp',
  'lower/imported.cpp',
  'lower/indexing.cpp',
  'lower/lowering.cpp',
  'lower/movement.cpp',
  'lower/pointwise.cpp',
  'lower/sampling.cpp',
  'lower/scope.cpp',
  'lower/site.cpp',
  'lower/window.cpp',
  'network/constructs.cpp',
  'network/imported.cpp',
  'network/importer.cpp',
  'network/kinds.cpp',
  'network/layer.cpp',
  'network/network.cpp',
  'network/node_fields.cpp',
  'network/roles.cpp',
  'network/tensor.cpp',
  'plugins/adoption.cpp',
  'plugins/registry.cpp',
  'plugins/stock.cpp',
  'plugins/v2_negotiation.cpp',
  'plugins/v2_ops.cpp',
  'plugins/v2_plugin.cpp',
  'plugins/v2_schema.cpp',
  'plugins/v2_tactic.cpp',
  'plugins/vendor_handles.cpp',
  'runtime/context.cpp',
  'runtime/engine.cpp',
  'runtime/execution.cpp',
  'runtime/inspector.cpp',
  'runtime/loaded.cpp',
  'runtime/refit.cpp',
  'runtime/refitter.cpp',
  'runtime/runtime.cpp',
  'runtime/stripped.cpp',
)
onnx_parser_sources = files('parsers/import.cpp', 'parsers/onnx.cpp')
nvinfer_kwargs = {
  'dependencies': [kiln_dep, calibration_cache_dep, lowering_dep, json_dep, threads_dep, dependency('dl')],
}

# Most of the time for a source goes into its headers, so they are compiled in groups.
in_groups = ['unity=on', 'unity_size=14']
grouped_kwargs = lowering_kwargs + {'override_options': in_groups + ['optimization=1']}

tensorrt_common = static_library(
  'tensorrt_common',
  tensorrt_common_sources,
  dependencies: lowering_dep,
  kwargs: grouped_kwargs,
)
tensorrt_kwargs = grouped_kwargs + {
  # In a group, GCC takes a source for a header, where an unnamed namespace would be a mistake.
  'cpp_args': cpp.get_supported_arguments('-Wno-subobject-linkage'),
  'link_args': '-Wl,--version-script=' + tensorrt_exports,
  'link_depends': tensorrt_exports,
  'soversion': 1,
  'install': true,
  'install_dir': get_option('libdir') / tensorrt_folder,
  'install_rpath': '$ORIGIN:$ORIGIN/..',
}

nvinfer = shared_library(
  'kiln_nvinfer',
  nvinfer_sources,
  files('lower/recurrent.cpp', 'utils.cpp'),
  link_with: tensorrt_common,
  kwargs: tensorrt_kwargs + nvinfer_kwargs,
)
nvparsers = shared_library(
  'kiln_nvparsers',
  onnx_parser_sources,
  files('parsers/caffe.cpp', 'parsers/uff.cpp'),
  link_with: [tensorrt_common, nvinfer],
  dependencies: [parsers_dep, lowering_dep],
  kwargs: tensorrt_kwargs,
)
tensorrt_dep = declare_dependency(link_with: [nvinfer, nvparsers], dependencies: sdk_dep)

nvinfer_names = ['nvinfer', 'nvinfer_plugin', 'nvinfer_lean', 'nvinfer_dispatch', 'nvinfer_vc_plugin']
link_names = {
  'nvonnxparser': nvparsers,
  'nvparsers': nvparsers,
  'nvcaffe_parser': nvparsers,
}
foreach name : nvinfer_names
  link_names += {name: nvinfer}
endforeach
foreach name, library : link_names
  link = 'lib' + name + '.so'
  target = 'lib' + library.name() + '.so.1'
  install_symlink(link, pointing_to: target, install_dir: tensorrt_kwargs['install_dir'])
  run_command('ln', '-sf', target, meson.current_build_dir() / link, check: true)
endforeach
install_subdir(
  '../include',
  strip_directory: true,
  exclude_directories: ['kiln', 'nvinfer/v10'],
  exclude_files: 'nvinfer/version10.h',
  install_dir: get_option('includedir') / tensorrt_folder,
)

subdir('v10')
