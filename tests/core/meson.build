test(
  'core',
  executable(
    'core',
    files(
      'allocator_test.cpp',
      'branches_test.cpp',
      'builder_test.cpp',
      'cancellation_test.cpp',
      'contest_test.cpp',
      'context_test.cpp',
      'device_test.cpp',
      'dim_test.cpp',
      'graph_test.cpp',
      'plan_test.cpp',
      'runner_test.cpp',
      'shapes_test.cpp',
    ),
    objects: libkiln.extract_objects(
      'graph/dim_pool.cpp',
      'graph/dim_values.cpp',
      'graph/polynomial.cpp',
      'graph/tuning_point.cpp',
      'runtime/dependencies.cpp',
    ),
    dependencies: [net_dep, threads_dep],
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  timeout: 600,
)

# A program of its own, so that tools/races has little to compile.
load_test = executable('load_test', 'load_test.cpp', dependencies: [net_dep, threads_dep], kwargs: test_kwargs)
test('load', load_test, protocol: 'gtest', timeout: 600)
load_plugins = []
foreach plugin : plugins
  if plugin[0].name() in layer_families.keys() + ['cpu', 'rewrites']
    load_plugins += plugin[0]
  endif
endforeach
alias_target('races', load_test, load_plugins)
