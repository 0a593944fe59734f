support_dep = declare_dependency(link_with: guarded_runner, dependencies: [gtest_dep, kiln_dep])
