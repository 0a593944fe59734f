# The pytest files here load it from the build folder.
shared_module('faulty', 'faulty_plugin.cpp', dependencies: sdk_dep, name_prefix: '', kwargs: test_kwargs)
