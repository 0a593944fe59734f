# The back end of Triton Inference Server, which looks for kiln/libtriton_kiln.so in its folder of back ends.
triton_backend = shared_module(
  'triton_kiln',
  files('backend.cpp', 'configuration.cpp', 'instance.cpp', 'model.cpp'),
  dependencies: [driver_dep, json_dep],
  install_dir: get_option('libdir') / 'kiln-triton/kiln',
  install_rpath: '$ORIGIN/../..',
  # Before Meson 1.6, a wheel gets the build tree's search paths instead.
  build_rpath: '$ORIGIN/../..',
  kwargs: integration_kwargs,
)

staged_backends = meson.project_build_root() / get_option('libdir') / 'kiln-triton'
run_command('mkdir', '-p', staged_backends, check: true)
run_command('ln', '-sfn', meson.current_build_dir(), staged_backends / 'kiln', check: true)
