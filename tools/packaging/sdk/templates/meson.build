project('my_plugin', 'cpp', default_options: ['cpp_std=c++17', 'optimization=2', 'debug=false'])

kiln_dep = dependency('kiln')
plugin = shared_module(
  'my_plugin',
  'plugin.cpp',
  dependencies: kiln_dep,
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
)

kiln = find_program('kiln', dirs: kiln_dep.get_variable('bindir'))
test('conformance', kiln, args: ['plugins', 'check', plugin], timeout: 600)
