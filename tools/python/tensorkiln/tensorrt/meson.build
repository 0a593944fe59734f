# This folder's sources are also those of tensorkiln.tensorrt10, where they get the other native module.
tensorrt_package = meson.current_source_dir()
tensorrt_modules = [
  '__init__.py',
  '_callbacks.py',
  '_constructs.py',
  '_enums.py',
  '_layers.py',
  '_network.py',
  '_plugin_fields.py',
  '_refitter.py',
  '_registry.py',
  '_settings.py',
  '_streams.py',
  '_values.py',
]
binding_sources = files(
  '../../nvinfer/building.cpp',
  '../../nvinfer/callbacks.cpp',
  '../../nvinfer/context.cpp',
  '../../nvinfer/engine.cpp',
  '../../nvinfer/module.cpp',
  '../../nvinfer/network.cpp',
  '../../nvinfer/parser.cpp',
  '../../nvinfer/plugins.cpp',
  '../../nvinfer/refitter.cpp',
)
subpackage_libraries = wheel_libraries.replace('$ORIGIN', '$ORIGIN/..')
binding_rpath = ':'.join(
  subpackage_libraries,
  subpackage_libraries / tensorrt_folder,
  subpackage_libraries / tensorrt10_folder / 'lib',
)
binding_kwargs = module_kwargs + {
  # They only forward calls.
  'override_options': in_groups + ['optimization=0'],
  'install_rpath': binding_rpath,
  'build_rpath': binding_rpath,
}
stub_kwargs = {
  'output': '_nvinfer.pyi',
  'command': [python, '-m', 'nanobind.stubgen', '-q', '-i', '@OUTDIR@', '-m', '_nvinfer', '-o', '@OUTPUT@'],
  'build_by_default': true,
  'install': get_option('wheel'),
  'install_tag': 'python-runtime',
}

nvinfer_stub = custom_target(
  depends: python.extension_module(
    '_nvinfer',
    binding_sources,
    files('../../nvinfer/older_parsers.cpp', '../../nvinfer/version8.cpp'),
    # nanobind knows classes by their names, which both versions share.
    cpp_args: ['-DNB_DOMAIN=kiln_tensorrt8', tensorrt_kwargs['cpp_args']],
    dependencies: [nanobind_dep, tensorrt_dep, kiln_dep],
    kwargs: binding_kwargs + {'subdir': 'tensorkiln/tensorrt'},
  ),
  install_dir: python.get_install_dir(subdir: 'tensorkiln/tensorrt'),
  kwargs: stub_kwargs,
)
foreach name : tensorrt_modules + ['_version8.py']
  run_command('ln', '-sf', tensorrt_package / name, meson.current_build_dir(), check: true)
  if get_option('wheel')
    python.install_sources(name, subdir: 'tensorkiln/tensorrt')
  endif
endforeach
