#pragma once

#include <kiln/sdk/generator.h>
#include <nanobind/nanobind.h>

#include <optional>

namespace kiln::python {

/// The class without its constructor. _generator.py lets one thread at a time use an instance.
nanobind::class_<Generator> bindGenerator(nanobind::module_& module);

GeneratorOptions generatorOptions(std::optional<int64_t> cacheTokens, std::optional<int64_t> stepTokens);

} // namespace kiln::python
