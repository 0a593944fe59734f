# Tensor files, building, running and timing, for every program that drives Kiln.
driver = static_library(
  'driver',
  files(
    'array.cpp',
    'calibration.cpp',
    'compare.cpp',
    'description.cpp',
    'exif.cpp',
    'files.cpp',
    'idle_settings.cpp',
    'image.cpp',
    'inputs.cpp',
    'model.cpp',
    'npy.cpp',
    'npz.cpp',
    'profile.cpp',
    'runner.cpp',
    'samples.cpp',
    'sources.cpp',
    'timing.cpp',
    'timing_file.cpp',
    'verifier.cpp',
    'workbench.cpp',
  ),
  include_directories: source_root,
  dependencies: [kiln_dep, parsers_dep, fmt_dep, json_dep, dependency('libzip'), dependency('stb')],
)
driver_dep = declare_dependency(link_with: driver, include_directories: source_root, dependencies: [kiln_dep, parsers_dep])
