test(
  'the golden plans of the TensorRT API',
  executable(
    'golden',
    'api_test.cpp',
    cpp_args: '-DKILN_GOLDEN_FILES="@0@"'.format(meson.current_source_dir() / 'files'),
    objects: api_tests.extract_objects('harness.cpp', 'plugins.cpp'),
    dependencies: [support_dep, tensorrt_dep],
    kwargs: test_kwargs,
  ),
  env: {'KILN_BACKEND': 'cpu'},
  protocol: 'gtest',
)
