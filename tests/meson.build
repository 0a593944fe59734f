gtest_dep = dependency('gtest_main')
# Tests check behaviour, and compile twice as fast without optimisation.
test_kwargs = {'include_directories': source_root, 'override_options': ['optimization=0']}

subdir('support')
subdir('ops')
subdir('tactics')
subdir('rewrites')
subdir('core')
subdir('random')
subdir('onnx')
subdir('api')
subdir('cpu')
subdir('cuda')
subdir('cli')
subdir('plugins')
subdir('golden')
subdir('fuzz')
