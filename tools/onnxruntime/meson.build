# The execution provider. It links nothing of ONNX Runtime's, which hands it a table of functions.
onnxruntime_provider = shared_module(
  'onnxruntime_providers_kiln',
  files('device_memory.cpp', 'fused_node.cpp', 'partition.cpp', 'piece.cpp', 'provider.cpp', 'workshop.cpp'),
  protoc.process(
    '../../parsers/onnx/kiln_onnx.proto',
    extra_args: '--proto_path=' + meson.project_source_root() / 'parsers/onnx',
  ),
  cpp_args: '-DKILN_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [driver_dep, json_dep, dependency('protobuf')],
  install_dir: get_option('libdir') / 'kiln-onnxruntime',
  install_rpath: '$ORIGIN/..',
  # Before Meson 1.6, a wheel gets the build tree's search paths instead.
  build_rpath: '$ORIGIN/..',
  kwargs: integration_kwargs,
)
