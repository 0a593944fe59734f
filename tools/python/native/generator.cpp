#include "tools/python/native/generator.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace kiln::python {
namespace {

int64_t submit(Generator& generator, std::vector<int32_t> prompt, int64_t maxTokens, float temperature, int32_t topK,
               float topP, uint64_t seed, std::vector<int32_t> stopTokens) {
    return generator.submit({std::move(prompt), maxTokens, temperature, topK, topP, seed, std::move(stopTokens)});
}

std::vector<std::tuple<int64_t, int32_t, bool>> step(Generator& generator) {
    nanobind::gil_scoped_release const unlocked;
    std::vector<std::tuple<int64_t, int32_t, bool>> tokens;
    for (GeneratedToken const& next : generator.step()) {
        tokens.emplace_back(next.sequence, next.token, next.ending != Ending::kNone);
    }
    return tokens;
}

int64_t longestSequence(Generator const& generator) {
    return std::min(generator.limits().cachePages, generator.limits().sequencePages) * generator.limits().pageTokens;
}

} // namespace

nanobind::class_<Generator> bindGenerator(nanobind::module_& module) {
    return nanobind::class_<Generator>(module, "Generator")
        .def("submit", submit)
        .def("cancel", &Generator::cancel)
        .def("step", step)
        .def("longest_sequence", longestSequence)
        .def("available_pages", &Generator::availablePages);
}

GeneratorOptions generatorOptions(std::optional<int64_t> cacheTokens, std::optional<int64_t> stepTokens) {
    GeneratorOptions const defaults;
    return {cacheTokens.value_or(defaults.cacheTokens), stepTokens.value_or(defaults.stepTokens)};
}

} // namespace kiln::python
