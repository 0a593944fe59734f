if get_option('python') == ''
  subdir_done()
endif

python = import('python').find_installation(get_option('python'), pure: false, modules: 'nanobind')
nanobind_root = run_command(python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true).stdout().strip()
has_stable_abi = get_option('wheel') and get_option('python.allow_limited_api')
nanobind_dep = declare_dependency(
  compile_args: ['-isystem' + nanobind_root / 'include', '-DNDEBUG', has_stable_abi ? '-DPy_LIMITED_API=0x030c0000' : []],
  dependencies: python.dependency().as_system(),
)
nanobind = static_library(
  'nanobind',
  nanobind_root / 'src/nb_combined.cpp',
  cpp_args: ['-isystem' + nanobind_root / 'ext/robin_map/include', '-fno-strict-aliasing', '-w'],
  dependencies: nanobind_dep,
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=1'],
)

# The build folder gets the whole package, so that it can be imported from there.
subdir('tensorkiln')
