// Answers the requests that Triton's scheduler hands to one instance of a model.
#pragma once

#include "tools/triton/model.h"

#include <kiln/sdk/runner.h>

#include <optional>
#include <span>

namespace kiln::triton {

class Instance {
public:
    explicit Instance(InstanceHandle* handle);

    /// Each gets one response, and is released. One that is bad fails no other.
    void execute(std::span<Request* const> requests) noexcept;

private:
    struct Job {
        Request* request;
        Arrays inputs;
        int64_t rows = 1;
    };
    struct Times {
        uint64_t start;
        uint64_t computeStart;
        uint64_t computeEnd;
    };

    Job read(Request* request);
    Array readInput(Request* request, BindingInfo const& binding);
    bool fits(Job const& job, std::span<Job const> batch) const;
    void run(std::span<Job const> batch, Times times) noexcept;
    Arrays infer(std::span<Job const> batch);
    /// Gives `job` its rows of the outputs, which start at `firstRow`, or all of them.
    void writeOutputs(Response* response, Job const& job, Arrays const& outputs, std::optional<int64_t> firstRow);
    template <typename Write>
    void respond(Request* request, Times times, Write const& write) noexcept;
    void copy(void* to, void const* from, size_t bytes, std::optional<Direction> overBus);

    InstanceHandle* mHandle;
    Model& mModel;
    Runner mRunner;
};

} // namespace kiln::triton
