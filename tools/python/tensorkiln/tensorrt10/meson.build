# The sources of ../tensorrt, for version 10.
nvinfer10_stub = custom_target(
  depends: python.extension_module(
    '_nvinfer',
    binding_sources,
    files('../../nvinfer/scripted_plugins.cpp', '../../nvinfer/version10.cpp'),
    cpp_args: ['-DNB_DOMAIN=kiln_tensorrt10', tensorrt_kwargs['cpp_args']],
    dependencies: [nanobind_dep, tensorrt10_dep, kiln_dep],
    kwargs: binding_kwargs + {'subdir': 'tensorkiln/tensorrt10'},
  ),
  install_dir: python.get_install_dir(subdir: 'tensorkiln/tensorrt10'),
  kwargs: stub_kwargs,
)
tensorrt10_modules = tensorrt_modules + ['_expressions.py', '_plugins.py', '_version10.py']
foreach name : get_option('wheel') ? [] : tensorrt10_modules + ['plugin']
  run_command('ln', '-sf', tensorrt_package / name, meson.current_build_dir(), check: true)
endforeach
if get_option('wheel')
  # Copies, as a wheel gets each source only once.
  foreach name : tensorrt10_modules
    import('fs').copyfile(
      '../tensorrt' / name,
      install: true,
      install_dir: python.get_install_dir(subdir: 'tensorkiln/tensorrt10'),
      install_tag: 'python-runtime',
    )
  endforeach
  install_subdir(
    '../tensorrt/plugin',
    exclude_directories: '__pycache__',
    install_dir: python.get_install_dir(subdir: 'tensorkiln/tensorrt10'),
    install_tag: 'python-runtime',
  )
endif
