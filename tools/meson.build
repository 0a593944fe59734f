configure_file(output: 'places.h', configuration: {'KILN_LIBRARIES': '"@0@"'.format(get_option('wheel') ? '..' : '..' / get_option('libdir'))})

subdir('conformance')
subdir('lib/driver')
subdir('lib/console')
subdir('command/report')

kiln_command = executable(
  'kiln',
  files(
    'command/authoring.cpp',
    'command/bench.cpp',
    'command/build.cpp',
    'command/flags.cpp',
    'command/inspect.cpp',
    'command/job.cpp',
    'command/main.cpp',
    'command/plugins.cpp',
    'command/report.cpp',
    'command/roots.cpp',
    'command/run.cpp',
    'command/verify.cpp',
  ),
  cpp_args: [
    '-DKILN_VERSION="@0@"'.format(meson.project_version()),
    '-DKILN_TEMPLATES="../@0@/kiln/templates"'.format(get_option('wheel') ? 'share' : get_option('datadir')),
  ],
  dependencies: [console_dep, conformance_dep, report_page_dep],
  override_options: unoptimised,
  install: true,
  # A wheel's own folder of commands has no fixed place beside its libraries.
  install_dir: get_option('wheel') ? get_option('libdir') / 'bin' : get_option('bindir'),
  install_rpath: get_option('wheel') ? '$ORIGIN/..' : '$ORIGIN/..' / get_option('libdir'),
)

executable(
  'traffic_benchmark',
  'benchmarks/timers/traffic.cpp',
  dependencies: kiln_dep,
  include_directories: source_root,
  override_options: ['optimization=1'],
)

# For the libraries that other runtimes load. Threads of Kiln's plugins may outlive the runtime's use of them.
integration_kwargs = {
  'gnu_symbol_visibility': 'inlineshidden',
  'link_args': ['-Wl,--exclude-libs,ALL', '-Wl,-z,nodelete'],
  'override_options': ['optimization=1'],
  'install': true,
}
subdir('onnxruntime')
subdir('triton')
subdir('packaging/sdk')
subdir('trtexec')
subdir('packaging/tensorrt_roots')
subdir('python')

# The command with every plugin, and no tests.
plugin_modules = []
foreach plugin : plugins
  plugin_modules += plugin[0]
endforeach
alias_target('command', kiln_command, plugin_modules)
