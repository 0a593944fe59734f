# A folder of their own, so that the headers and link names never shadow a real TensorRT.
tensorrt_folder = 'kiln-tensorrt'
tensorrt_exports = meson.current_source_dir() / 'exports.map'
tensorrt_common = static_library(
  'tensorrt_common',
  files(
    'common/constants.cpp',
    'common/convert.cpp',
    'common/creation.cpp',
    'common/formats.cpp',
    'common/reporter.cpp',
  ),
  dependencies: lowering_dep,
  kwargs: lowering_kwargs,
)
tensorrt_kwargs = lowering_kwargs + {
  'link_args': '-Wl,--version-script=' + tensorrt_exports,
  'link_depends': tensorrt_exports,
  'soversion': 1,
  'install': true,
  'install_dir': get_option('libdir') / tensorrt_folder,
  'install_rpath': '$ORIGIN:$ORIGIN/..',
}

nvinfer = shared_library(
  'kiln_nvinfer',
  files(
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
    'lower/recurrent.cpp',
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
    'utils.cpp',
  ),
  # A network's INT8 inputs and outputs need their scales before core sees its graph.
  objects: libkiln.extract_objects('builder/calibration/cache.cpp'),
  link_with: tensorrt_common,
  dependencies: [kiln_dep, lowering_dep, json_dep, threads_dep, xxhash_dep.partial_dependency(links: true, link_args: true), dependency('dl')],
  kwargs: tensorrt_kwargs,
)
nvparsers = shared_library(
  'kiln_nvparsers',
  files('parsers/caffe.cpp', 'parsers/import.cpp', 'parsers/onnx.cpp', 'parsers/uff.cpp'),
  link_with: [tensorrt_common, nvinfer],
  dependencies: [parsers_dep, lowering_dep],
  kwargs: tensorrt_kwargs,
)
tensorrt_dep = declare_dependency(link_with: [nvinfer, nvparsers], dependencies: sdk_dep)

link_names = {
  'nvinfer': nvinfer,
  'nvinfer_plugin': nvinfer,
  'nvonnxparser': nvparsers,
  'nvparsers': nvparsers,
  'nvcaffe_parser': nvparsers,
}
foreach name, library : link_names
  link = 'lib' + name + '.so'
  target = 'lib' + library.name() + '.so.1'
  install_symlink(link, pointing_to: target, install_dir: tensorrt_kwargs['install_dir'])
  run_command('ln', '-sf', target, meson.current_build_dir() / link, check: true)
endforeach
install_subdir(
  '../include',
  strip_directory: true,
  exclude_directories: 'kiln',
  install_dir: get_option('includedir') / tensorrt_folder,
)
