# References keep integers in int64_t, whose overflow must wrap.
layer_args = ['-fwrapv']

layer_common = static_library(
  'layer_common',
  files(
    'common/epilogue.cpp',
    'common/interpreter.cpp',
    'common/numbers.cpp',
    'common/products.cpp',
    'common/rules.cpp',
    'common/walk.cpp',
  ),
  cpp_args: layer_args,
  override_options: ['optimization=3'],
  dependencies: sdk_dep,
  include_directories: source_root,
  gnu_symbol_visibility: 'inlineshidden',
)

layer_families = {
  'control': files(
    'control/if.cpp',
    'control/loop.cpp',
    'control/read.cpp',
    'control/recurrent.cpp',
    'control/recurrent_loop.cpp',
    'control/storage.cpp',
    'control/subgraph.cpp',
  ),
  'generation': files(
    'generation/cache.cpp',
    'generation/fused_linear.cpp',
    'generation/linear.cpp',
    'generation/rotary.cpp',
    'generation/rules.cpp',
    'generation/sample.cpp',
    'generation/state.cpp',
  ),
  'indexing': files('indexing/gather.cpp', 'indexing/scatter.cpp', 'indexing/search.cpp', 'indexing/slices.cpp'),
  'matmul': files('matmul/attention.cpp', 'matmul/matmul.cpp', 'matmul/product_pair.cpp'),
  'movement': files(
    'movement/concat.cpp',
    'movement/convert.cpp',
    'movement/pad.cpp',
    'movement/sources.cpp',
    'movement/views.cpp',
  ),
  'pointwise': files('pointwise/checked.cpp', 'pointwise/pointwise.cpp', 'pointwise/symbolic.cpp'),
  'reduction': files(
    'reduction/image_statistics.cpp',
    'reduction/normalize.cpp',
    'reduction/reduce.cpp',
    'reduction/softmax.cpp',
  ),
  'sampling': files(
    'sampling/filter.cpp',
    'sampling/grid_sample.cpp',
    'sampling/nms.cpp',
    'sampling/resize.cpp',
    'sampling/roi_align.cpp',
  ),
  'statistics': files('statistics/statistics.cpp'),
  'window': files(
    'window/conv.cpp',
    'window/fused_conv.cpp',
    'window/geometry.cpp',
    'window/inverted_bottleneck.cpp',
    'window/pool.cpp',
  ),
}

layer_plugins = []
foreach family, sources : layer_families
  # Shape rules are mostly error paths, and the hot loops are in layer_common.
  module = shared_module(
    family,
    sources,
    cpp_args: layer_args,
    dependencies: sdk_dep,
    link_with: layer_common,
    override_options: ['optimization=1'],
    kwargs: plugin_kwargs,
    install_dir: plugin_folder,
  )
  layer_plugins += module
  plugins += [[module, '']]
endforeach

subdir('rewrites')
