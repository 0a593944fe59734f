# It knows nothing of GoogleTest, so that other programs can check a plugin with it.
tactic_checker = static_library(
  'tactic_checker',
  files(
    'checker.cpp',
    'scene.cpp',
    'cases/control.cpp',
    'cases/indexing.cpp',
    'cases/matmul.cpp',
    'cases/movement.cpp',
    'cases/pointwise.cpp',
    'cases/reduction.cpp',
    'cases/sampling.cpp',
    'cases/window.cpp',
  ),
  dependencies: [sdk_dep, json_dep],
  kwargs: test_kwargs,
)

tactics_test = executable(
  'tactics',
  files('checker_test.cpp', 'main.cpp'),
  link_whole: tactic_checker,
  dependencies: support_dep,
  kwargs: test_kwargs,
)
test('tactics', tactics_test, protocol: 'gtest', timeout: 900)
