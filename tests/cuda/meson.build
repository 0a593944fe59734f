if not has_cuda
  subdir_done()
endif

test(
  'cuda',
  executable(
    'cuda',
    files(
      'branches_test.cpp',
      'control_test.cpp',
      'device_test.cpp',
      'engine_test.cpp',
      'faults_test.cpp',
      'image_rewrites_test.cpp',
      'joins_test.cpp',
      'large_product_test.cpp',
      'queue_test.cpp',
      'runner_test.cpp',
      'shapes_test.cpp',
    ),
    dependencies: [net_dep, support_dep, conformance_dep, cuda_dep, json_dep],
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  timeout: 600,
)

shared_module('nvtx_listener', 'nvtx_listener.cpp', dependencies: cuda_dep.partial_dependency(compile_args: true))

test(
  'vendor',
  executable(
    'vendor',
    files('probe_test.cpp', 'vendor_test.cpp'),
    cublas_shapes,
    cudnn_shapes,
    dependencies: [support_dep, conformance_dep, vendor_dep],
    kwargs: test_kwargs,
  ),
  protocol: 'gtest',
  timeout: 600,
)
