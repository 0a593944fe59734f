test(
  'random',
  executable(
    'random_test',
    files(
      'control_patterns.cpp',
      'fusable_patterns.cpp',
      'generation_patterns.cpp',
      'image_patterns.cpp',
      'indexing_patterns.cpp',
      'leeway.cpp',
      'movement_patterns.cpp',
      'number_patterns.cpp',
      'random_test.cpp',
      'rounding.cpp',
      'tester.cpp',
      'weaver.cpp',
    ),
    dependencies: [net_dep, json_dep],
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  # On a GPU, each graph compiles its kernels.
  timeout: 3600,
)
