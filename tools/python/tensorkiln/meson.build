package_sources = [
  '__init__.py',
  '__main__.py',
  '_arrays.py',
  '_building.py',
  '_calibration.py',
  '_call.py',
  '_commands.py',
  '_engine.py',
  '_generate_command.py',
  '_generator.py',
  '_native.pyi',
  '_nvidia.py',
  '_plan_cache.py',
  '_settings.py',
  '_text.py',
  'onnx_backend.py',
  'onnxruntime_provider.py',
  'py.typed',
  'ray_serve.py',
  'torch_backend.py',
]
subpackages = ['_serving', '_torch']
foreach name : package_sources + subpackages
  run_command('ln', '-sf', meson.current_source_dir() / name, meson.current_build_dir(), check: true)
endforeach

# meson-python puts all that belongs in the library folder into this one, beside the package.
wheel_libraries = '$ORIGIN/../.tensorkiln.mesonpy.libs'
staged_libraries = meson.current_build_dir() / '../.tensorkiln.mesonpy.libs/kiln-onnxruntime'
run_command('mkdir', '-p', staged_libraries, check: true)
run_command('ln', '-sf', onnxruntime_provider.full_path(), staged_libraries, check: true)
wheel_rpath = wheel_libraries + ':' + wheel_libraries / tensorrt_folder
module_kwargs = {
  'include_directories': source_root,
  'link_with': nanobind,
  'link_args': '-Wl,--exclude-libs,ALL',
  'install': get_option('wheel'),
  'install_rpath': wheel_rpath,
  # Before Meson 1.6, a wheel gets the build tree's search paths instead.
  'build_rpath': wheel_rpath,
  'subdir': 'tensorkiln',
}
if has_stable_abi
  module_kwargs += {'limited_api': '3.12'}
endif
native_module = python.extension_module(
  '_native',
  files('../native/generator.cpp', '../native/module.cpp', '../native/screening.cpp', '../native/session.cpp'),
  cpp_args: '-DKILN_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [nanobind_dep, driver_dep],
  override_options: ['optimization=1'],
  kwargs: module_kwargs,
)
subdir('tensorrt')
subdir('tensorrt10')
if get_option('wheel')
  python.install_sources(package_sources, subdir: 'tensorkiln')
  foreach name : subpackages
    install_subdir(
      name,
      exclude_directories: '__pycache__',
      install_dir: python.get_install_dir(subdir: 'tensorkiln'),
      install_tag: 'python-runtime',
    )
  endforeach
endif
alias_target('python-package', native_module, nvinfer_stub, nvinfer10_stub, onnxruntime_provider)
