trtexec_sources = files('building.cpp', 'flags.cpp', 'inference.cpp', 'main.cpp', 'network.cpp', 'reports.cpp')
trtexec = executable(
  'trtexec',
  trtexec_sources,
  dependencies: [console_dep, tensorrt_dep, threads_dep, dependency('dl')],
  override_options: in_groups + unoptimised,
  install: true,
  install_dir: tensorrt_kwargs['install_dir'],
  install_rpath: tensorrt_kwargs['install_rpath'],
  # Before Meson 1.6, a wheel gets the build tree's search paths instead.
  build_rpath: '$ORIGIN',
)
