test(
  'core',
  executable(
    'core',
    files(
      'builder_test.cpp',
      'context_test.cpp',
      'device_test.cpp',
      'dim_test.cpp',
      'graph_test.cpp',
      'load_test.cpp',
      'plan_test.cpp',
    ),
    objects: libkiln.extract_objects('graph/dim_pool.cpp', 'graph/dim_values.cpp', 'graph/polynomial.cpp'),
    dependencies: [support_dep, threads_dep],
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  timeout: 600,
)
