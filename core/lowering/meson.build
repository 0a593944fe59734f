# Lowering runs once for each node, so it is built for a quick compile.
lowering_kwargs = {
  'include_directories': source_root,
  'gnu_symbol_visibility': 'inlineshidden',
  'override_options': ['optimization=1'],
}
lowering_dep = declare_dependency(
  link_with: static_library(
    'lowering',
    files(
      'checks.cpp',
      'control.cpp',
      'detection.cpp',
      'einsum.cpp',
      'indexing.cpp',
      'inner_values.cpp',
      'layers.cpp',
      'recurrent.cpp',
      'shapes.cpp',
      'stock_recipes.cpp',
      'term.cpp',
    ),
    dependencies: sdk_dep,
    kwargs: lowering_kwargs,
  ),
  dependencies: sdk_dep,
)
