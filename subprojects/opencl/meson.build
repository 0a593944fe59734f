project('opencl', 'cpp', default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false'])

kiln_dep = dependency('kiln')
plugin = shared_module(
  'opencl',
  ['device.cpp', 'kernels.cpp', 'tactics.cpp'],
  dependencies: [kiln_dep, dependency('OpenCL')],
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
)

kiln = find_program('kiln', dirs: kiln_dep.get_variable('bindir'))
test('conformance', kiln, args: ['plugins', 'check', plugin], timeout: 600)
