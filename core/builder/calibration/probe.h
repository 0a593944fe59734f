// Runs a graph over the calibration data, with ops that watch its tensors and keep their state on the device.
#pragma once

#include "core/graph/basic_run.h"
#include "core/schedule/target.h"

#include <kiln/abi/calibration.h>
#include <kiln/sdk/runner.h>

namespace kiln::core {

/// What every probe of one build shares.
struct Bench {
    std::shared_ptr<Platform> platform;
    Target& target;
    BuildRequest const& request;
    /// The graph as the program gave it.
    GraphImpl const& source;
    Profile profile;
};

class Probe {
public:
    /// The outputs of `graph` are no longer computed, unless they are watched.
    Probe(Bench const& bench, std::unique_ptr<GraphImpl> graph);

    GraphImpl& graph() const { return *mGraph; }
    /// Of the graph as it was given.
    std::vector<ValueInfo const*> const& values() const { return mValues; }
    std::vector<ValueInfo const*> const& outputs() const { return mOutputs; }
    /// The batch's weight, for the ops that take it.
    ValueInfo const* weight() const { return mWeight; }
    /// Adds `op` over `inputs` and a state, and gives the state's number.
    size_t watch(char const* op, std::vector<ValueInfo const*> inputs, Type type, int64_t length,
                 std::vector<OwnedAttribute> attributes = {});

    /// Once all is watched. `precision` is that of the tensors that are not 8-bit.
    void build(std::string const& precision);
    /// Runs batch `index` and gives its weight; 0 when there is no such batch.
    int64_t run(size_t index);
    void clearStates();

    /// A state from element `first` on.
    template <typename Element>
    std::vector<Element> read(size_t state, size_t first = 0) {
        std::vector<Element> elements(mStates[state].bytes / sizeof(Element) - first);
        download(elements.data(), static_cast<Element*>(mStates[state].now.get()) + first,
                 elements.size() * sizeof(Element));
        return elements;
    }

private:
    struct State {
        Type type;
        int64_t length;
        size_t bytes;
        DeviceBlock now;
        DeviceBlock next;
    };

    void download(void* to, void const* from, size_t bytes) const;
    void feed(size_t binding, BatchInput const& input);

    Bench const& mBench;
    std::unique_ptr<GraphImpl> mGraph;
    std::vector<ValueInfo const*> mValues;
    std::vector<ValueInfo const*> mOutputs;
    /// The graph's own inputs come first, then the weight, the states, and the next states.
    size_t mInputCount;
    ValueInfo const* mWeight;
    std::vector<State> mStates;
    std::optional<Runner> mRunner;
};

} // namespace kiln::core
