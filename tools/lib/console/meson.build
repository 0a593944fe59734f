# Flags, logs and tables, for the kiln command and trtexec.

# Arguments and reports take no time to speak of, and the JSON library compiles twice as fast this way.
unoptimised = ['optimization=0']
console_dep = declare_dependency(
  link_with: static_library(
    'console',
    files('arguments.cpp', 'console.cpp'),
    dependencies: [driver_dep, fmt_dep, dependency('boost', modules: ['program_options'])],
    override_options: unoptimised,
  ),
  dependencies: [driver_dep, fmt_dep, json_dep],
)
