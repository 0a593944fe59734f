# The folders that `kiln tensorrt-root` prints, laid out like NVIDIA's archives.
trtexec10 = executable(
  'trtexec',
  trtexec_sources,
  dependencies: [console_dep, tensorrt10_dep, threads_dep, dependency('dl')],
  override_options: in_groups + unoptimised,
  install: true,
  install_dir: tensorrt10_root / 'bin',
  install_rpath: '$ORIGIN/../lib:$ORIGIN/../..',
  build_rpath: '$ORIGIN/../lib:$ORIGIN/../..',
)

tensorrt8_root = get_option('libdir') / (tensorrt_folder + '-8')
foreach link, target : {
  'include': '..' / sdk_paths['up'] / get_option('includedir') / tensorrt_folder,
  'lib': '..' / tensorrt_folder,
}
  install_symlink(link, pointing_to: target, install_dir: tensorrt8_root, install_tag: 'devel')
endforeach
install_symlink('trtexec', pointing_to: '../lib/trtexec', install_dir: tensorrt8_root / 'bin', install_tag: 'devel')
foreach alias, root : {'alias8.py': tensorrt8_root, 'alias10.py': tensorrt10_root}
  install_data(alias, rename: 'tensorrt.py', install_dir: root / 'python', install_tag: 'runtime')
endforeach

run_command(
  files('stage.sh'),
  meson.project_source_root(),
  meson.project_build_root(),
  meson.project_build_root() / get_option('libdir') / tensorrt_folder,
  check: true,
)
