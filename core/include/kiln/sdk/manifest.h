// In place of KILN_PLUGIN("name"), for a plugin with options or samples:
//
//     KILN_DESCRIBED_PLUGIN("mine", manifest) { manifest.option("mine.tile", OptionKind::kInteger); }
#pragma once

#include <kiln/abi/manifest.h>
#include <kiln/sdk/plugin.h>

namespace kiln {

class Manifest {
public:
    explicit Manifest(VManifest& manifest) : mManifest(&manifest) {}

    void option(char const* key, OptionKind kind) const { mManifest->addOption(key, kind); }

    /// `build` gives a Graph inputs, nodes and outputs. Each symbol is tried at several lengths.
    template <typename Build>
    void sample(char const* name, Build const& build) const {
        if (VGraph* const graph = mManifest->addSample(name)) {
            build(Graph(*graph, name));
        }
    }
    /// A sample of one node, with float32 inputs of these shapes.
    template <typename Schema>
    void sample(char const* name, Schema const& schema, std::vector<Shape> const& shapes) const {
        sample(name, [&](Graph const& graph) {
            Values inputs;
            for (Shape const& shape : shapes) {
                inputs.push_back(graph.input(text("x", inputs.size()), Type::kFloat32, shape));
            }
            for (Value const output : graph.addNode(schema, inputs).outputs()) {
                graph.output(output, text("y", graph.raw().outputs().size()));
            }
        });
    }

private:
    VManifest* mManifest;
};

/// For hosts. A plugin without a manifest adds nothing.
inline void readManifest(PluginDescriptor const& descriptor, VManifest& manifest) {
    if (descriptor.size >= sizeof(DescribedPlugin)) {
        Checked checked;
        checked(reinterpret_cast<DescribedPlugin const&>(descriptor).describe(manifest, checked));
    }
}

} // namespace kiln

#define KILN_DESCRIBED_PLUGIN(name, parameter)                                                                         \
    static void kilnFillManifest(::kiln::Manifest);                                                                    \
    static bool kilnDescribe(::kiln::VManifest& raw, ::kiln::VErrorSink& error) {                                      \
        return ::kiln::guard(error, [&] { return kilnFillManifest(::kiln::Manifest(raw)), true; });                    \
    }                                                                                                                  \
    extern "C" KILN_EXPORT ::kiln::DescribedPlugin const kilnPlugin = {{sizeof(::kiln::DescribedPlugin),               \
                                                                        ::kiln::kAbiMajor, ::kiln::kAbiMinor, name,    \
                                                                        &::kiln::detail::Registration::runAll},        \
                                                                       &kilnDescribe};                                 \
    static void kilnFillManifest(::kiln::Manifest parameter) /* NOLINT(bugprone-macro-parentheses) */
