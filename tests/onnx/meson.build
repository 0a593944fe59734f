test(
  'parser interface',
  executable('parser_interface', 'parser_interface.cpp', dependencies: [support_dep, parsers_dep], kwargs: test_kwargs),
  protocol: 'gtest',
  timeout: 600,
)

operator_manual = custom_target(
  output: 'operators.md',
  capture: true,
  command: executable(
    'operator_manual',
    'operator_manual.cpp',
    objects: parsers_library.extract_all_objects(recursive: true),
    dependencies: parsers_dependencies,
    kwargs: test_kwargs,
  ),
  build_by_default: true,
)
test(
  'docs/operators.md is current',
  find_program('diff'),
  args: ['-u', files('../../docs/operators.md'), operator_manual],
)
