# The suite behind `kiln plugins check` and the tests of the built-in tactics. It waits for the engines that it
# runs, so it is built for a quick compile.
conformance_kwargs = {'include_directories': source_root, 'override_options': ['optimization=0']}

guarded_runner = static_library(
  'guarded_runner',
  files('guarded_memory.cpp', 'host_tensor.cpp', 'runner.cpp'),
  dependencies: sdk_dep,
  kwargs: conformance_kwargs,
)

tactic_checker = static_library(
  'tactic_checker',
  files(
    'checker.cpp',
    'plugin_check.cpp',
    'scene.cpp',
    'specimen.cpp',
    'cases/control.cpp',
    'cases/eight_bit.cpp',
    'cases/fused_conv.cpp',
    'cases/generation.cpp',
    'cases/image_statistics.cpp',
    'cases/indexing.cpp',
    'cases/inverted_bottleneck.cpp',
    'cases/linear.cpp',
    'cases/matmul.cpp',
    'cases/movement.cpp',
    'cases/normed_matmul.cpp',
    'cases/pointwise.cpp',
    'cases/product_pair.cpp',
    'cases/quantized.cpp',
    'cases/recurrent.cpp',
    'cases/reduction.cpp',
    'cases/sampling.cpp',
    'cases/window.cpp',
  ),
  dependencies: [sdk_dep, json_dep, dependency('dl')],
  kwargs: conformance_kwargs,
)
# Whole, as the case tables enter themselves.
conformance_dep = declare_dependency(link_whole: tactic_checker, link_with: guarded_runner)
