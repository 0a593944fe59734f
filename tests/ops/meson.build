test(
  'ops',
  executable(
    'ops',
    files('arithmetic_test.cpp', 'layout_test.cpp', 'shape_test.cpp', 'single_node.cpp', 'spatial_test.cpp'),
    dependencies: support_dep,
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  timeout: 600,
)
