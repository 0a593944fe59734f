test(
  'random',
  executable(
    'random_test',
    files('fusable_patterns.cpp', 'other_patterns.cpp', 'random_test.cpp', 'tester.cpp', 'weaver.cpp'),
    dependencies: net_dep,
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  timeout: 600,
)
