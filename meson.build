project(
  'kiln',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'warning_level=2', 'libdir=lib'],
)

cpp = meson.get_compiler('cpp')
# Aggregates rely on their members' defaults.
add_project_arguments('-Wno-missing-field-initializers', language: 'cpp')
if meson.version().version_compare('>=1.4')
  # Newer releases of Meson, as pip fetches, would put a bounds check on every element access of the kernels.
  add_project_arguments('-U_GLIBCXX_ASSERTIONS', language: 'cpp')
endif

threads_dep = dependency('threads')
fmt_dep = dependency('fmt')
json_dep = dependency('nlohmann_json')
xxhash_dep = dependency('libxxhash')
sdk_dep = declare_dependency(include_directories: 'core/include')
# For the private headers of a folder and of kernels/, which are included by their path from here.
source_root = include_directories('.')

plugin_folder = get_option('libdir') / 'kiln'
plugin_exports = meson.project_source_root() / 'core/loader/plugin.map'
plugin_kwargs = {
  'name_prefix': '',
  'gnu_symbol_visibility': 'inlineshidden',
  'include_directories': source_root,
  # Clang leaves the symbols of its sanitizers to the program.
  'link_args': ['-Wl,--version-script=' + plugin_exports, get_option('b_lundef') ? '-Wl,--no-undefined' : []],
  'link_depends': plugin_exports,
  'install': true,
}
# Entries are [module, subfolder]. A subfolder is named for a back end and only loaded with it.
plugins = []

subdir('core/lowering')
subdir('core')
subdir('kernels')
subdir('layers')
subdir('calibrators')
subdir('backends')
subdir('parsers')
subdir('core/api')
subdir('tools')

# The build tree gets the installed layout too: plugins in a folder beside libkiln.
staged = meson.project_build_root() / 'core' / 'kiln'
run_command('rm', '-rf', staged, check: true)
foreach plugin : plugins
  run_command('mkdir', '-p', staged / plugin[1], check: true)
  run_command('ln', '-s', plugin[0].full_path(), staged / plugin[1], check: true)
endforeach

if get_option('tests')
  subdir('tests')
  foreach example : ['cost_volume', 'gated', 'pruned', 'sigma']
    subproject(example)
  endforeach
  subproject('opencl', required: false)
endif
