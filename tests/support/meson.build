support = static_library(
  'support',
  files('guarded_memory.cpp', 'host_tensor.cpp', 'runner.cpp'),
  dependencies: sdk_dep,
  kwargs: test_kwargs,
)
support_dep = declare_dependency(link_with: support, dependencies: [gtest_dep, kiln_dep])
