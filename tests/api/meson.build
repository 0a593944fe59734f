# Apart, so that the other tests see no CUDA header.
capture_tests = []
if has_cuda
  capture_tests = static_library('capture', 'capture_test.cpp', dependencies: [support_dep, cuda_dep], kwargs: test_kwargs)
endif
api_tests = executable(
  'api',
  'builder_test.cpp',
  'calibration_test.cpp',
  'context_test.cpp',
  'control_layers_test.cpp',
  'data_layers_test.cpp',
  'engine_test.cpp',
  'harness.cpp',
  'math_layers_test.cpp',
  'parsed_network_test.cpp',
  'parser_test.cpp',
  'plugin_test.cpp',
  'plugins.cpp',
  'refitter_test.cpp',
  'window_layers_test.cpp',
  link_whole: capture_tests,
  dependencies: [support_dep, tensorrt_dep, parsers_dep],
  link_args: '-Wl,--export-dynamic-symbol=cublas*_v2',
  kwargs: test_kwargs,
)
plugin_library = shared_module('plugin_library', 'plugin_library.cpp', dependencies: tensorrt_dep, kwargs: test_kwargs)
foreach backend : ['cpu', 'cuda']
  test(
    'TensorRT API on ' + backend,
    api_tests,
    env: {
      'KILN_BACKEND': backend,
      'KILN_TEST_MODEL': meson.project_source_root() / 'tools/digits/model.onnx',
      'KILN_TEST_PLUGIN_LIBRARY': plugin_library.full_path(),
    },
    depends: plugin_library,
    protocol: 'gtest',
    timeout: 600,
  )
endforeach

link_folder = meson.project_build_root() / 'core/api'
test(
  'a C++11 TensorRT program',
  executable(
    'old_client',
    'old_client.cpp',
    '../plugins/v2_library.cpp',
    dependencies: sdk_dep,
    link_args: ['-L' + link_folder, '-lnvinfer', '-lnvinfer_plugin', '-lnvonnxparser', '-lnvparsers'],
    link_depends: [nvinfer, nvparsers],
    build_rpath: link_folder,
    override_options: ['cpp_std=c++11', 'warning_level=3'],
  ),
  env: {'KILN_BACKEND': 'cpu'},
)

api10_tests = executable(
  'api10',
  'harness.cpp',
  'v10/layers_test.cpp',
  'v10/plugin_test.cpp',
  'v10/services_test.cpp',
  dependencies: [support_dep, tensorrt10_dep, parsers_dep],
  kwargs: test_kwargs + {'override_options': in_groups + unoptimised},
)
foreach backend : ['cpu', 'cuda']
  test('TensorRT 10 API on ' + backend, api10_tests, env: {'KILN_BACKEND': backend}, protocol: 'gtest', timeout: 600)
endforeach
