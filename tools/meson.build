subdir('conformance')
subdir('driver')

kiln_command = executable(
  'kiln',
  files(
    'command/arguments.cpp',
    'command/authoring.cpp',
    'command/bench.cpp',
    'command/build.cpp',
    'command/console.cpp',
    'command/flags.cpp',
    'command/inspect.cpp',
    'command/job.cpp',
    'command/main.cpp',
    'command/run.cpp',
    'command/verify.cpp',
  ),
  cpp_args: [
    '-DKILN_VERSION="@0@"'.format(meson.project_version()),
    '-DKILN_TEMPLATES="../@0@/kiln/templates"'.format(get_option('datadir')),
  ],
  dependencies: [driver_dep, conformance_dep, fmt_dep, json_dep, dependency('boost', modules: ['program_options'])],
  # Arguments and reports take no time to speak of, and the JSON library compiles twice as fast this way.
  override_options: ['optimization=0'],
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)

subdir('sdk')

# The command with every plugin, and no tests.
plugin_modules = []
foreach plugin : plugins
  plugin_modules += plugin[0]
endforeach
alias_target('command', kiln_command, plugin_modules)
