// Building graphs and running them on host tensors. Failures are thrown as kiln::Error.
#pragma once

#include "tools/conformance/host_tensor.h"

#include <kiln/sdk/host.h>

namespace kiln::test {

/// One for the whole program, as plugins and devices are slow to load.
Host const& sharedHost();
/// Empty when the back end opens and can run.
std::string whyUnavailable(std::string const& backend);

/// A Graph that owns what it points to.
class TestGraph : public Graph {
public:
    explicit TestGraph(Host const& host = sharedHost()) : TestGraph(host.createGraph()) {}
    explicit TestGraph(Owned<VGraph> graph) : Graph(*graph), mOwned(std::move(graph)) {}

private:
    Owned<VGraph> mOwned;
};

Value constantOf(Graph const& graph, HostTensor const& tensor);
/// One randomTensor() for each input, with `symbolLength` for each symbol. Integers are 0 or 1.
Tensors randomInputs(Graph const& graph, uint64_t seed = 1, int64_t symbolLength = 3);
/// The profile that allows just these inputs.
ShapeRanges profileOf(Graph const& graph, Tensors const& inputs);

/// An engine and one context. All its device memory is guarded, its outputs and arena are poisoned before
/// each run, and a run that changes an input fails.
class Runner {
public:
    /// Builds, with the cpu back end and effort 0 unless the settings say otherwise, and loads.
    Runner(Graph const& graph, BuildOptions const& options, Host const& host = sharedHost());
    explicit Runner(Span<char> plan, Settings settings = {}, Host const& host = sharedHost());
    ~Runner();

    Tensors run(Tensors const& inputs);
    VEngine& engine() const;
    /// It keeps the shapes and addresses of the last run.
    VContext& context() const;

private:
    struct State;
    std::unique_ptr<State> mState;
};

/// Builds for the inputs' shapes, and runs once.
Tensors run(Graph const& graph, Tensors const& inputs, Settings const& settings = {});
inline Tensors runReference(Graph const& graph, Tensors const& inputs) {
    return run(graph, inputs, {{"reference", "true"}});
}

} // namespace kiln::test
