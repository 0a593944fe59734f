protoc = generator(
  find_program('protoc'),
  output: ['@BASENAME@.pb.cc', '@BASENAME@.pb.h'],
  arguments: ['@EXTRA_ARGS@', '--cpp_out=@BUILD_DIR@', '@PLAINNAME@'],
)

parsers_sources = files(
  'caffe/detection.cpp',
  'caffe/layers.cpp',
  'caffe/prototxt.cpp',
  'caffe/reader.cpp',
  'caffe/windows.cpp',
  'checkpoint/architecture.cpp',
  'checkpoint/decoder.cpp',
  'checkpoint/json.cpp',
  'checkpoint/safetensors.cpp',
  'common/binding.cpp',
  'common/custom.cpp',
  'common/files.cpp',
  'common/forks.cpp',
  'common/import.cpp',
  'common/model.cpp',
  'common/node_count.cpp',
  'common/report.cpp',
  'common/rules.cpp',
  'common/scope.cpp',
  'onnx/attention.cpp',
  'onnx/block_quantized.cpp',
  'onnx/byte_products.cpp',
  'onnx/control.cpp',
  'onnx/elementwise.cpp',
  'onnx/experimental.cpp',
  'onnx/fractions.cpp',
  'onnx/generators.cpp',
  'onnx/group_query_attention.cpp',
  'onnx/indexing.cpp',
  'onnx/key_value_cache.cpp',
  'onnx/microsoft.cpp',
  'onnx/microsoft_images.cpp',
  'onnx/microsoft_quantized.cpp',
  'onnx/movement.cpp',
  'onnx/normalization.cpp',
  'onnx/operators.cpp',
  'onnx/packed_sequences.cpp',
  'onnx/packing.cpp',
  'onnx/plugin_nodes.cpp',
  'onnx/products.cpp',
  'onnx/quantization.cpp',
  'onnx/reader.cpp',
  'onnx/recurrent.cpp',
  'onnx/reductions.cpp',
  'onnx/resampling.cpp',
  'onnx/sampling.cpp',
  'onnx/sequences.cpp',
  'onnx/signal.cpp',
  'onnx/survey.cpp',
  'onnx/tensor_reader.cpp',
  'onnx/text_forms.cpp',
  'onnx/windows.cpp',
  'parser.cpp',
  'uff/operations.cpp',
  'uff/reader.cpp',
)
foreach format : ['caffe', 'onnx', 'uff']
  parsers_sources += protoc.process(
    format / 'kiln_' + format + '.proto',
    extra_args: '--proto_path=' + meson.current_source_dir() / format,
  )
endforeach
onnx_descriptor = custom_target(
  input: 'onnx/kiln_onnx.proto',
  output: 'kiln_onnx.descriptor',
  command: [
    find_program('protoc'),
    '--proto_path=' + meson.current_source_dir() / 'onnx',
    '--descriptor_set_out=@OUTPUT@',
    '@PLAINNAME@',
  ],
)
parsers_sources += custom_target(
  input: onnx_descriptor,
  output: 'onnx_descriptor_bytes.h',
  command: [find_program('onnx/embed_schema.py'), '@INPUT@'],
  capture: true,
)
parsers_exports = meson.current_source_dir() / 'exports.map'
parsers_dependencies = [lowering_dep, xxhash_dep, json_dep, dependency('protobuf'), dependency('boost')]

parsers_library = shared_library(
  'kiln_parsers',
  parsers_sources,
  dependencies: parsers_dependencies,
  link_args: '-Wl,--version-script=' + parsers_exports,
  link_depends: parsers_exports,
  kwargs: lowering_kwargs,
  soversion: 1,
  install: true,
)
parsers_dep = declare_dependency(link_with: parsers_library, dependencies: sdk_dep)
