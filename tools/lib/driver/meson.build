# Tensor and picture files, building, running and verifying, for every program that drives Kiln.
driver = static_library(
  'driver',
  files(
    'building/calibration.cpp',
    'building/checkpoint.cpp',
    'building/idle_settings.cpp',
    'building/model.cpp',
    'building/own_symbols.cpp',
    'building/plan_cache.cpp',
    'building/profile.cpp',
    'building/sample_shapes.cpp',
    'building/samples.cpp',
    'building/sources.cpp',
    'building/stated_shapes.cpp',
    'building/tensor_names.cpp',
    'building/timing_file.cpp',
    'building/token_calibration.cpp',
    'building/workbench.cpp',
    'files.cpp',
    'running/description.cpp',
    'running/independence.cpp',
    'running/inference.cpp',
    'running/made_up_inputs.cpp',
    'running/timing.cpp',
    'tensor_files/conversion.cpp',
    'tensor_files/exif.cpp',
    'tensor_files/image.cpp',
    'tensor_files/inputs.cpp',
    'tensor_files/npy.cpp',
    'tensor_files/npz.cpp',
    'verifying/compare.cpp',
    'verifying/peaks.cpp',
    'verifying/verifier.cpp',
  ),
  include_directories: source_root,
  dependencies: [kiln_dep, parsers_dep, fmt_dep, json_dep, xxhash_dep, dependency('libzip'), dependency('stb')],
)
driver_dep = declare_dependency(link_with: driver, include_directories: source_root, dependencies: [kiln_dep, parsers_dep])

picture_keys = shared_module(
  'pictures',
  'tensor_files/picture_keys.cpp',
  dependencies: sdk_dep,
  kwargs: plugin_kwargs,
  install_dir: plugin_folder,
)
plugins += [[picture_keys, '']]
