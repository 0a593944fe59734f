test(
  'cpu',
  executable(
    'cpu',
    files('backend_test.cpp', 'blocked_test.cpp', 'products_test.cpp'),
    dependencies: [support_dep, highway_dep, threads_dep],
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  timeout: 600,
)
