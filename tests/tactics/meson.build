tactics_test = executable(
  'tactics',
  files('checker_test.cpp', 'main.cpp'),
  dependencies: [support_dep, conformance_dep],
  kwargs: test_kwargs,
)
test('tactics', tactics_test, protocol: 'gtest', timeout: 1800)
