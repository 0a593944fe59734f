# What a stranger's project builds against. Every path counts from the file that holds it, so the tree can be moved.
library_to_prefix = []
foreach folder : get_option('libdir').split('/')
  library_to_prefix += '..'
endforeach
sdk_folder = get_option('datadir') / 'kiln'
sdk_paths = {
  'up': '/'.join(library_to_prefix),
  'bindir': get_option('bindir'),
  'includedir': get_option('includedir'),
  'libdir': get_option('libdir'),
  'sdkdir': sdk_folder,
  'version': meson.project_version(),
}
foreach name, folder : {
  'kiln.pc': 'pkgconfig',
  'kiln-host.pc': 'pkgconfig',
  'KilnConfig.cmake': 'cmake/Kiln',
  'KilnConfigVersion.cmake': 'cmake/Kiln',
}
  configure_file(input: name + '.in', output: name, configuration: sdk_paths, install_dir: get_option('libdir') / folder)
endforeach
install_data(plugin_exports, install_dir: sdk_folder)
install_subdir('templates', install_dir: sdk_folder)

# The command of the build tree finds the templates where an installed one does.
run_command('mkdir', '-p', meson.project_build_root() / sdk_folder, check: true)
run_command('ln', '-sf', meson.current_source_dir() / 'templates', meson.project_build_root() / sdk_folder, check: true)

# The examples in subprojects/ ask for the same things here as from an installed Kiln.
meson.override_dependency(
  'kiln',
  declare_dependency(
    dependencies: sdk_dep,
    link_args: '-Wl,--version-script=' + plugin_exports,
    variables: {'bindir': meson.project_build_root() / 'tools'},
  ),
)
meson.override_find_program('kiln', kiln_command)
