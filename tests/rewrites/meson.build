net = static_library('net', 'net.cpp', dependencies: sdk_dep, kwargs: test_kwargs)
net_dep = declare_dependency(link_with: net, dependencies: support_dep)

test(
  'rewrites',
  executable(
    'rewrites_test',
    files('fixture.cpp', 'fuse_test.cpp', 'networks_test.cpp', 'recognize_test.cpp', 'simplify_test.cpp'),
    has_cuda ? files('products_test.cpp') : [],
    dependencies: [net_dep, json_dep],
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  timeout: 600,
)
